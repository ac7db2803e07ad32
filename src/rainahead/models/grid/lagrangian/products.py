"""A forecast's variables, filled in lead by lead from the network's outlooks."""

import numpy as np

from rainahead.data.request import SUFFIXES, Request
from rainahead.models.grid.lagrangian.distribution import best_guess, chances_between_knots, probability
from rainahead.models.grid.lagrangian.matching import LEVELS, LEVELS_PER_GAP, STRIDE, match
from rainahead.models.grid.lagrangian.members import draw_members
from rainahead.models.grid.lagrangian.noise import Draw
from rainahead.runtime.threads import in_bands
from rainahead.runtime.times import HOUR
from rainahead.scores.events import reaches

# Totals and peaks have no closed form. Fewer members than this would make their probabilities coarse.
_LEAST_MEMBERS = 40
_NO_CHANCE = -30.0
# Strict matching draws long shots where nothing is likely, and too little where much is.
_LEEWAY = 1.5
_COMBINED = {"total": np.add, "peak": np.maximum}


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

    def __init__(self, request: Request) -> None:
        self.request = request
        self.hours = np.float32(request.step / HOUR)
        self.so_far: dict[str, np.ndarray] = {}
        self.ever_unknown: np.ndarray | bool = False

    def add(
        self,
        out: dict[str, np.ndarray],
        logits: np.ndarray,
        mean: np.ndarray,
        noise: Draw | None,
        unknown: np.ndarray,
    ) -> None:
        """Take the next step's outlook, and fill `out`, which is empty between the leads asked for.

        `unknown` marks the cells that get no forecast. `logits` may cover a larger grid.
        """
        own = logits[:, : mean.shape[0], : mean.shape[1]]
        if has_unknown := unknown.any():
            in_bands(lambda rows: np.copyto(own[:, rows], _NO_CHANCE, where=unknown[rows]), mean.shape)
            np.copyto(mean, 0, where=unknown)
            self.ever_unknown = self.ever_unknown | unknown
        self._write_rain(out, own, mean)
        if noise:
            self._draw_members(noise, out, logits, mean.shape)
        for quantity, combine in _COMBINED.items():
            if quantity in self.request.quantities:
                self.so_far[f"{quantity}_mean"] = combine(self.so_far.get(f"{quantity}_mean", 0), mean)
                self._write_accumulated(quantity, out)
        for name, values in out.items():
            if has_unknown or np.any(self.ever_unknown):
                np.copyto(values, np.nan, where=unknown if name.startswith("rain") else self.ever_unknown)

    def _write_rain(self, out: dict[str, np.ndarray], logits: np.ndarray, mean: np.ndarray) -> None:
        ranking, chances = out.get("rain"), out.get("rain_probability")

        def in_band(rows: slice) -> None:
            if ranking is not None:
                ranking[rows] = best_guess(logits[:, rows])
            if "rain_mean" in out:
                out["rain_mean"][rows] = mean[rows]
            if chances is not None:
                own = chances[:, rows]
                for index, threshold in enumerate(self.request.thresholds["rain"]):
                    probability(logits[:, rows], threshold, own[index])
                    np.minimum(own[index], own[max(0, index - 1)], out=own[index])  # against rounding

        in_bands(in_band, mean.shape)
        if ranking is not None:
            of_levels = chances_between_knots(logits[:, ::STRIDE, ::STRIDE], LEVELS_PER_GAP)
            match(ranking, of_levels, mean[::STRIDE, ::STRIDE], out=ranking, leeway=_LEEWAY)

    def _draw_members(
        self, noise: Draw, out: dict[str, np.ndarray], logits: np.ndarray, shape: tuple[int, ...]
    ) -> None:
        asked, count = out.get("rain_members"), len(noise.offsets)
        is_in_place = asked is not None and len(asked) == count
        rates = out["rain_members"] if is_in_place else np.empty((count, *shape), np.float32)
        draw_members(logits, noise, rates)
        if asked is not None and not is_in_place:
            asked[:] = rates[: len(asked)]
        for quantity, combine in _COMBINED.items():
            if quantity in self.so_far:
                combine(self.so_far[quantity], rates, out=self.so_far[quantity])
            elif quantity in self.request.quantities:
                self.so_far[quantity] = rates.copy()

    def _write_accumulated(self, quantity: str, out: dict[str, np.ndarray]) -> None:
        """Totals are kept as sums of rates, which `scale` turns into mm."""
        members, scale = self.so_far.get(quantity), self.hours if quantity == "total" else np.float32(1)
        # A peak's mean needs members. The highest of the steps' means is only good for ranking the cells.
        ranking = self.so_far[f"{quantity}_mean"] * scale
        if (mean := out.get(f"{quantity}_mean")) is not None:
            mean[:] = ranking if quantity == "total" else self.so_far["peak"].mean(axis=0)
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
            some = members[:, ::STRIDE, ::STRIDE] * scale
            counts = np.stack([reaches(some, level).sum(axis=0, dtype=np.uint16) for level in LEVELS])
            match(ranking, counts / np.float32(len(members)), some.mean(axis=0), best)
