"""pysteps' nowcasts as Rainahead models, so that one verification scores both."""

import contextlib
import hashlib
import io
import warnings

import numpy as np
from scipy.fft import next_fast_len

from rainahead.data.forecast import predictions
from rainahead.data.needs import Needs
from rainahead.models.grid.extrapolation import scales_of
from rainahead.models.interface import FixedModel
from rainahead.scores.events import reaches

with contextlib.redirect_stdout(io.StringIO()):
    from pysteps import motion, nowcasts

WET_MMH, WET_DB, DRY_DB = 0.1, -10.0, -15.0
# The share of members from which "STEPS with cuts" draws each rate.
CUTS = {0.5: 0.35, 2.0: 0.25, 8.0: 0.15}


def to_decibels(rain):
    with np.errstate(divide="ignore"):
        return np.where(rain < WET_MMH, DRY_DB, 10 * np.log10(rain.astype(np.float64)))


def from_decibels(decibels):
    return np.where(decibels < WET_DB, 0, 10 ** (decibels / 10))


def nowcast(method, rain, steps, *, step_minutes, cell_km, members=20, **settings):
    """Lucas-Kanade motion from the four frames in `rain`, then `steps` frames of this method, in mm/h."""
    rows, columns = rain.shape[1:]
    if method != "extrapolation":  # its FFTs are several times slower on sizes with large prime factors
        pads = [(0, 0), *((0, next_fast_len(size) - size) for size in (rows, columns))]
        rain = np.pad(rain, pads, constant_values=np.nan)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        decibels = to_decibels(rain)
        velocity = motion.get_method("LK")(decibels)
        run = nowcasts.get_method(method)
        if method == "extrapolation":
            made = run(rain[-1], velocity, steps, **settings)
        elif method == "linda":
            made = run(
                rain[-3:].astype(np.float64),
                velocity,
                steps,
                feature_method="domain",
                add_perturbations=False,
            )
        elif method == "sprog":
            made = from_decibels(run(decibels[-3:], velocity, steps, n_cascade_levels=6, precip_thr=WET_DB))
        else:
            scales = {"kmperpixel": cell_km, "timestep": step_minutes}
            made = run(
                decibels[-3:], velocity, steps, members, 6, precip_thr=WET_DB, seed=0, **scales, **settings
            )
            made = made if settings.get("domain") else from_decibels(made)  # timed runs are spared this
    return made[..., :rows, :columns]


class Pysteps(FixedModel):
    """`method` is extrapolation, sprog, linda or steps. Nowcasts are kept in the folder `cache`."""

    name = "pysteps"
    needs = Needs(kind="grid", history=4, least_history=4)

    def __init__(self, method, cache, *, with_cuts=False, **settings):
        self.method, self.cache, self.with_cuts, self.settings = method, cache, with_cuts, settings

    def predict(self, windows, request):
        made = np.stack([self._nowcast(rain, windows, request) for rain in windows.values["rain"]], axis=-4)
        if self.method != "steps":
            return predictions({"rain": made}, request)
        members = np.nan_to_num(made)
        mean = members.mean(axis=0)
        if self.with_cuts:
            levels = [
                level * (reaches(members, level).mean(axis=0) >= cut - 1e-6) for level, cut in CUTS.items()
            ]
            return predictions({"rain": np.max(levels, axis=0)}, request)
        chances = np.stack([reaches(members, level).mean(axis=0) for level in request.thresholds["rain"]])
        return predictions(
            {"rain": mean, "rain_mean": mean, "rain_probability": chances, "rain_members": members}, request
        )

    def _nowcast(self, rain, windows, request):
        key = hashlib.sha256(
            f"{request.lead_steps}{self.settings or ''}".encode() + rain.tobytes()
        ).hexdigest()[:16]
        path = self.cache / f"{self.method}-{key}.npy"
        if not path.exists():
            made = nowcast(self.method, rain, request.steps, **scales_of(windows), **self.settings)
            self.cache.mkdir(parents=True, exist_ok=True)
            np.save(path, made.take(np.array(request.lead_steps) - 1, axis=-3).astype(np.float32))
        return np.load(path)


def wet_issue_times(record, count, *, steps, first=9, least_share=0.02):
    """Spread evenly over the frames, from `first` on, in which enough of the seen cells have 0.5 mm/h."""
    rain = record["rain"].values[: -steps or None]
    share = reaches(rain, 0.5).sum(axis=(1, 2)) / np.isfinite(rain).sum(axis=(1, 2)).clip(1)
    wet = first + np.flatnonzero(share[first:] >= least_share)
    return record["time"].values[wet[np.unique(np.linspace(0, len(wet) - 1, count).round().astype(int))]]
