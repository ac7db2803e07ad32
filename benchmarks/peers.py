"""pysteps' nowcasts with their best settings, from and to rain in mm/h."""

import contextlib
import io
import warnings

import numpy as np
from scipy.fft import next_fast_len

from rainahead.data.forecast import predictions
from rainahead.data.needs import Needs
from rainahead.models.grid.extrapolation import scales_of
from rainahead.models.interface import FixedModel

with contextlib.redirect_stdout(io.StringIO()):
    from pysteps import motion, nowcasts

WET_MMH, WET_DB, DRY_DB = 0.1, -10.0, -15.0


def to_decibels(rain):
    with np.errstate(divide="ignore"):
        return np.where(rain < WET_MMH, DRY_DB, 10 * np.log10(rain.astype(np.float64)))


def from_decibels(decibels):
    return np.where(decibels < WET_DB, 0, 10 ** (decibels / 10))


def nowcast(method, rain, steps, *, step_minutes, cell_km, members=20, leaves_decibels=False, **settings):
    """Lucas-Kanade motion from the four frames in `rain`, then `steps` frames of this method.

    `method` is extrapolation, sprog, linda, linda ensemble or steps. Timed runs of STEPS are spared the
    way back from decibels.
    """
    rows, columns = rain.shape[1:]
    if method != "extrapolation":  # its FFTs are several times slower on sizes with large prime factors
        pads = [(0, 0), *((0, next_fast_len(size) - size) for size in (rows, columns))]
        rain = np.pad(rain, pads, constant_values=np.nan)
    scales = {"kmperpixel": cell_km, "timestep": step_minutes, "seed": 0}
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        decibels = to_decibels(rain)
        velocity = motion.get_method("LK")(decibels)
        run = nowcasts.get_method(method.split()[0])
        if method == "extrapolation":
            made = run(rain[-1], velocity, steps, **settings)
        elif method.startswith("linda"):
            own = scales | {"n_ens_members": members, "add_perturbations": method != "linda"}
            made = run(rain[-3:].astype(np.float64), velocity, steps, **own, **settings)
        elif method == "sprog":
            made = from_decibels(run(decibels[-3:], velocity, steps, n_cascade_levels=6, precip_thr=WET_DB))
        else:
            made = run(decibels[-3:], velocity, steps, members, 6, precip_thr=WET_DB, **scales, **settings)
            made = made if leaves_decibels else from_decibels(made)
    return made[..., :rows, :columns]


class PystepsExtrapolation(FixedModel):
    """As a Rainahead model, so that one verification scores both."""

    name = "pysteps"
    needs = Needs(kind="grid", history=4, least_history=4)

    def predict(self, windows, request):
        steps, scales = list(request.lead_steps), scales_of(windows)
        made = [nowcast("extrapolation", rain, steps, **scales) for rain in windows.values["rain"]]
        return predictions({"rain": np.stack(made)}, request)
