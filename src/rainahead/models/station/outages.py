"""Sensors fail in service, so a model also learns from cases in which some are hidden."""

from dataclasses import replace

import numpy as np

from rainahead.data.windows import GAUGE, GRID_PREFIX, SITE_FIELDS, Windows
from rainahead.runtime.times import HOUR

_WEATHER = ("temperature", "humidity", "pressure", "wind_u", "wind_v", "wind_speed")
_WIND = _WEATHER[3:]
_RECEIVER = ("pwv", "ztd")
# What fails together, and how likely that is in a case with outages.
_FAILURES = (
    (_RECEIVER, 0.4),
    (_WEATHER, 0.2),
    (("pwv", "pressure"), 0.15),
    (("pressure",), 0.05),
    (_WIND, 0.25),
    (("humidity",), 0.1),
    (("temperature", "humidity"), 0.08),
    (("rain_peak",), 0.2),
)
_OTHER_SENSOR, _NO_POSITION, _YOUNG_RECORD, _JUST_NOW, _ONE_STAMP = 0.3, 0.35, 0.25, 0.25, 0.1
_NO_CLIMATE, _OWN_GAUGE = 0.3, 0.25


def with_outages(windows: Windows, random: np.random.Generator) -> Windows:
    """A copy in which each case lacks some sensors, its position, a stamp or its older history.

    The gauge stays on unless neighbours stand in for it: a case with neither is for other trees.
    """
    if not windows.values:
        return windows
    count, frames = next(iter(windows.values.values())).shape
    hours_old = np.arange(frames)[::-1] * (windows.step / HOUR)

    def some(share: float) -> np.ndarray:
        return random.random((count, 1)) < share

    def hours() -> np.ndarray:
        return np.exp(random.uniform(0, np.log(27), (count, 1)))

    lost = (some(_YOUNG_RECORD) & (hours_old >= hours())) | (
        some(_ONE_STAMP) & (np.arange(frames) == frames - 1 - random.integers(0, 3, (count, 1)))
    )
    hidden = dict.fromkeys(windows.values, lost)
    grid = tuple(name for name in hidden if name.startswith(GRID_PREFIX))
    alone = [(name,) for name in hidden if name not in (*_WEATHER, *_RECEIVER, *GAUGE, *grid)]
    others = [(names, _OTHER_SENSOR) for names in (*alone, grid) if names]
    for names, share in (*_FAILURES, *others):
        failed = some(share) & (~some(_JUST_NOW) | (hours_old <= hours()))
        hidden |= {name: hidden[name] | failed for name in names if name in hidden}
    values = {name: np.where(hidden[name], np.float32("nan"), own) for name, own in windows.values.items()}
    unplaced = some(_NO_POSITION)[:, 0]
    sites = {name: np.where(unplaced, np.nan, windows.sites[name]) for name in SITE_FIELDS}
    windows = replace(windows, values=values, sites={**windows.sites, **sites})
    if windows.climate:
        is_young = some(_NO_CLIMATE)[:, 0]
        windows = replace(windows, climate={name: own * ~is_young for name, own in windows.climate.items()})
    return _with_fewer_gauges(windows, lost, random) if windows.neighbours else windows


def _with_fewer_gauges(windows: Windows, lost: np.ndarray, random: np.random.Generator) -> Windows:
    """A sparser network, and at times without the station's own gauge. `lost` stamps are lost to all."""
    rain = windows.neighbours["rain"]
    count, frames, gauges = rain.shape
    is_silent = random.random((count, 1, gauges)) < random.random((count, 1, 1))
    if frames <= lost.shape[1]:
        is_silent = is_silent | lost[:, -frames:, None]
    windows = replace(windows, neighbours={**windows.neighbours, "rain": np.where(is_silent, np.nan, rain)})
    is_out = (windows.has_neighbours & (random.random(count) < _OWN_GAUGE))[:, None]
    own = {name: np.where(is_out, np.nan, windows.values[name]) for name in GAUGE if name in windows.values}
    return replace(windows, values={**windows.values, **own})
