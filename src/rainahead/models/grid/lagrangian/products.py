"""A forecast's variables, filled in lead by lead from the network's outlooks."""

import numpy as np

from rainahead.data.request import SUFFIXES, Request
from rainahead.models.grid.lagrangian.cuts import Cuts
from rainahead.models.grid.lagrangian.distribution import draw, probability, rates_at_cuts
from rainahead.models.grid.lagrangian.noise import Noise
from rainahead.runtime.times import HOUR
from rainahead.scores.events import reaches

# Totals and peaks have no closed form. Fewer members than this would make their probabilities coarse.
_LEAST_MEMBERS = 40
# The best total or peak is the one reached with this chance: about the cut that gives the best CSI.
_BEST_CHANCE = 0.35


def needs_every_step(request: Request) -> bool:
    return bool(_accumulated(request))


def members_needed(request: Request) -> int:
    if set(_accumulated(request)) - {"total_mean"}:
        return max(request.members, _LEAST_MEMBERS)
    return request.members if "rain_members" in request.variables else 0


def empty_arrays(request: Request, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Room for each variable. `shape` is (case, lead, y, x)."""
    in_order = (quantity + suffix for quantity in request.quantities for suffix in SUFFIXES)
    names = [name for name in in_order if name in request.variables]
    return {name: np.empty((*request.front_shape(name), *shape), np.float32) for name in names}


def _accumulated(request: Request) -> list[str]:
    return [name for name in request.variables if name.startswith(("total", "peak"))]


class Products:
    """Of one case."""

    def __init__(self, request: Request, cuts: Cuts, noise: Noise | None) -> None:
        self.request, self.cuts, self.noise = request, cuts, noise
        self.hours = np.float32(request.step / HOUR)
        self.so_far: dict[str, np.ndarray] = {}
        self.ever_unknown: np.ndarray | bool = False

    def add(
        self,
        step: int,
        out: dict[str, np.ndarray],
        logits: np.ndarray,
        mean: np.ndarray,
        shift: np.ndarray,
        unknown: np.ndarray,
    ) -> None:
        """Take the next step's outlook, and fill `out`, which is empty between the leads asked for.

        `unknown` marks the cells that get no forecast.
        """
        if has_unknown := unknown.any():
            np.copyto(logits, -30, where=unknown)
            self.ever_unknown = self.ever_unknown | unknown
        self._write_rain(out, logits, mean, step)
        if self.noise:
            self._draw_members(self.noise, out, logits, shift, step)
        if "total_mean" in self.request.variables:
            self.so_far["total_mean"] = self.so_far.get("total_mean", 0) + mean * self.hours
        for quantity in ("total", "peak"):
            self._write_accumulated(quantity, out)
        for name, values in out.items():
            if has_unknown or np.any(self.ever_unknown):
                np.copyto(values, np.nan, where=unknown if name.startswith("rain") else self.ever_unknown)

    def _write_rain(
        self, out: dict[str, np.ndarray], logits: np.ndarray, mean: np.ndarray, step: int
    ) -> None:
        if "rain" in out:
            rates_at_cuts(logits, self.cuts.for_forecast(logits, 60 * step * float(self.hours)), out["rain"])
        if "rain_mean" in out:
            out["rain_mean"][:] = mean
        if (chances := out.get("rain_probability")) is not None:
            for index, threshold in enumerate(self.request.thresholds["rain"]):
                probability(logits, threshold, chances[index])
                np.minimum(chances[index], chances[max(0, index - 1)], out=chances[index])  # against rounding

    def _draw_members(
        self, noise: Noise, out: dict[str, np.ndarray], logits: np.ndarray, shift: np.ndarray, step: int
    ) -> None:
        asked, count = out.get("rain_members"), len(noise.offsets)
        is_in_place = asked is not None and len(asked) == count
        rates = out["rain_members"] if is_in_place else np.empty((count, *logits.shape[1:]), np.float32)
        draw(logits, noise.at(step), noise.places(shift), noise.offsets, rates)
        if asked is not None and not is_in_place:
            asked[:] = rates[: len(asked)]
        for quantity, combine in (("total", np.add), ("peak", np.maximum)):
            if quantity in self.so_far:
                combine(self.so_far[quantity], rates, out=self.so_far[quantity])
            elif quantity in self.request.quantities:
                self.so_far[quantity] = rates.copy()

    def _write_accumulated(self, quantity: str, out: dict[str, np.ndarray]) -> None:
        """Totals are kept as sums of rates, which `scale` turns into mm."""
        members, scale = self.so_far.get(quantity), self.hours if quantity == "total" else np.float32(1)
        if (mean := out.get(f"{quantity}_mean")) is not None:
            mean[:] = self.so_far["total_mean"] if quantity == "total" else self.so_far["peak"].mean(axis=0)
        if members is None:
            return
        if (asked := out.get(f"{quantity}_members")) is not None:
            np.multiply(members[: len(asked)], scale, out=asked)
        if (chances := out.get(f"{quantity}_probability")) is not None:
            for chance, threshold in zip(chances, self.request.thresholds[quantity], strict=True):
                chance[:] = reaches(members, threshold / float(scale)).sum(axis=0, dtype=np.uint16) / len(
                    members
                )
        if (best := out.get(quantity)) is not None:
            ranked = np.moveaxis(members, 0, -1).copy()
            ranked.sort()
            np.multiply(ranked[..., round((1 - _BEST_CHANCE) * len(members))], scale, out=best)
