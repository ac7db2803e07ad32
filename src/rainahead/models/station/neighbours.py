"""The rain at the gauges around a station, as predictors: how much, how near, and whether it is coming.

Each is a weighted mean over the gauges that report, so it means the same in any network. Places and
velocities are complex numbers, east + 1j * north.
"""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from rainahead.data.windows import Windows

Features = Iterator[tuple[str, np.ndarray]]

NEIGHBOUR_HISTORY = timedelta(hours=3)
_RINGS_KM = (3, 8, 18, 40)
_UPWIND_KM = (4, 9, 18, 35)
_DIRECTIONS = ("east", "northeast", "north", "northwest", "west", "southwest", "south", "southeast")
BY_COMPASS = (*_DIRECTIONS, "motion_")
"""How the features begin that hold only where the winds are the same."""
_RATES_MMH = (0.1, 2, 10, 30)
_FAR_KM = 99.0
# The motion is fitted to the slopes of the rain over about this distance, and forgets at these paces.
_SLOPE_KM, _MEMORY_MINUTES = 10.0, (30, 120)
_FRAME_MINUTES = 15
_CASES_AT_ONCE = 500


def neighbour_features(windows: Windows) -> dict[str, np.ndarray]:
    """All unknown for a station with no neighbour that reports."""
    count, minutes = len(windows), windows.step.total_seconds() / 60
    around, own = windows.neighbours["rain"], windows.values["rain"]
    frames = min(around.shape[1], own.shape[1])
    # The station itself is the first gauge.
    rain = np.concatenate([own[:, -frames:, None], around[:, -frames:]], axis=2)
    places = np.pad(windows.neighbours["offset_km"], ((0, 0), (1, 0)))
    able = np.flatnonzero(windows.has_neighbours)
    found: dict[str, np.ndarray] = {}
    for start in range(0, len(able), _CASES_AT_ONCE):
        cases = able[start : start + _CASES_AT_ONCE]
        for name, values in _features(rain[cases], np.nan_to_num(places[cases]), minutes):
            if name not in found:
                found[name] = np.full(count, np.nan, np.float32)
            found[name][cases] = values
    return found


def _features(rain: np.ndarray, places: np.ndarray, minutes: float) -> Features:
    """`rain` is (case, frame, gauge), and `places` (case, gauge)."""
    rain = rain.copy()
    if rain.shape[1] > 1:  # a gauge that is one step late still counts
        rain[:, -1] = np.where(np.isnan(rain[:, -1]), rain[:, -2], rain[:, -1])
    reports = ~np.isnan(rain[:, -1])

    def mean(span: float, ago: float = 0) -> np.ndarray:
        end = max(rain.shape[1] - int(np.ceil(ago / minutes)), 1)
        recent = rain[:, max(end - max(round(span / minutes), 1), 0) : end]
        return np.fmax(recent, 0).sum(axis=1) / np.maximum((~np.isnan(recent)).sum(axis=1, dtype="f4"), 1)

    now, before, hour = mean(_FRAME_MINUTES), mean(_FRAME_MINUTES, _FRAME_MINUTES), mean(60)
    roots = np.sqrt(now)
    fields = {
        "now": roots,
        "rate": now,
        "wet": now > 0,
        "newest": np.sqrt(mean(0)),
        "change": roots - np.sqrt(before),
        "hour": np.sqrt(hour),
        "against_hour": roots - np.sqrt(hour),
        "hours": np.sqrt(mean(180)),
    }
    stacked = np.stack(list(fields.values()), axis=1, dtype=np.float32)
    others = reports & (np.arange(reports.shape[1]) > 0)
    distances = np.where(others, np.abs(places), np.float32(_FAR_KM))

    def means(weights: np.ndarray, label: str, names: tuple[str, ...]) -> Features:
        sums = (stacked @ weights[..., None])[..., 0] / np.maximum(weights.sum(axis=1), 1e-30)[:, None]
        return ((f"{label}_{name}", own) for name, own in zip(fields, sums.T, strict=True) if name in names)

    yield from (("count", others.sum(axis=1)), ("nearest", distances.min(axis=1)))
    for km in _RINGS_KM:
        weights = others / (1 + (distances / km) ** 2) ** 2
        yield from means(weights, f"within_{km}", tuple(fields))
        yield f"within_{km}_highest", (weights * roots).max(axis=1)
        yield f"within_{km}_gauges", weights.sum(axis=1)
        if km == _RINGS_KM[1]:  # slopes and faulty gauges catch more or less than their neighbours
            usual = (weights * fields["hours"]).sum(axis=1) / weights.sum(axis=1)
            yield "own_share", np.where(reports[:, 0], (fields["hours"][:, 0] + 0.1) / (usual + 0.1), np.nan)
    for rate in _RATES_MMH:
        nearest, earlier = (np.where(own >= rate, distances, _FAR_KM).min(axis=1) for own in (now, before))
        yield from ((f"to_{rate:g}", nearest), (f"to_{rate:g}_change", np.log((nearest + 2) / (earlier + 2))))
    for number, name in enumerate(_DIRECTIONS):
        toward = np.complex64(np.exp(2j * np.pi * number / len(_DIRECTIONS)))
        for km in (6, 18):
            yield from means(reports * _closeness(places, km * toward), f"{name}_{km}", ("now",))
    motions = _motions(rain, places, minutes)
    for memory, motion in zip(_MEMORY_MINUTES, motions, strict=True):
        yield from ((f"motion_east_{memory}", motion.real), (f"motion_north_{memory}", motion.imag))
        yield f"speed_{memory}", np.abs(motion)
        # With no motion to be seen, upwind is the station itself.
        upwind = (-motion / (np.abs(motion) + 0.5))[:, None]
        sides: dict[str, np.ndarray] = {}
        for km in (*_UPWIND_KM, -_UPWIND_KM[1]):
            weights, label = reports * _closeness(places, km * upwind), f"upwind_{memory}_{km}"
            sides |= dict(means(weights, label, ("now", "rate", "newest", "change")))
            if km == _UPWIND_KM[2]:
                yield f"{label}_gauges", weights.sum(axis=1)
        yield from sides.items()
        for km in _UPWIND_KM[1:3]:
            behind = sides[f"upwind_{memory}_{-_UPWIND_KM[1]}_now"]
            yield f"coming_{memory}_{km}", sides[f"upwind_{memory}_{km}_now"] - behind


def _closeness(places: np.ndarray, point: np.ndarray | np.complexfloating) -> np.ndarray:
    """The weight of each gauge for the rain at a point, which is the less sharp the farther out it lies."""
    apart = places - point
    return 1 / (1 + (apart.real**2 + apart.imag**2) / (2 + np.abs(point) / 2) ** 2) ** 3


def _motions(rain: np.ndarray, places: np.ndarray, minutes: float) -> np.ndarray:
    """(memory, case): the way that the rain moves, in about km/h. It is too slow where gauges are few.

    Of each pair of gauges, the one that gets the rain later lies downwind. Least squares turns that into a
    velocity, so that a network which is longer than wide does not draw it along its length.
    """
    motions = np.zeros((len(_MEMORY_MINUTES), len(rain)), np.complex64)
    wet = np.flatnonzero((rain > 0).any(axis=(1, 2)))
    factor = max(round(10 / minutes), 1)
    frames = rain.shape[1] // factor
    if not wet.size or frames < 2:
        return motions
    blocks = rain[wet, -frames * factor :].reshape(len(wet), frames, factor, -1)
    roots, places, step = np.sqrt(blocks.mean(axis=2)), places[wet], minutes * factor
    seen = ~np.isnan(roots)
    reports = seen[:, -2:].any(axis=1)
    # A gap takes the mean of the network, which tells of no motion.
    usual = np.nansum(roots, axis=2, keepdims=True) / np.maximum(
        seen.sum(axis=2, keepdims=True, dtype="f4"), 1
    )
    roots = np.where(seen, roots, usual)
    east, north = (axis[:, None, :] - axis[:, :, None] for axis in (places.real, places.imag))
    weights = (reports[:, None, :] & reports[:, :, None]) / (1 + (east**2 + north**2) / _SLOPE_KM**2) ** 2
    along_east, along_north = weights * east, weights * north
    ee, en, nn = (
        np.einsum("cij,cij->c", one, other)
        for one, other in ((along_east, east), (along_east, north), (along_north, north))
    )
    damping = 0.1 * (ee + nn) + 1
    ee, nn = ee + damping, nn + damping
    ages = np.arange(frames - 1, dtype=np.float32)[::-1] * step
    for motion, memory in zip(motions, _MEMORY_MINUTES, strict=True):
        fading = np.exp(-ages / memory)
        # (case, gauge, gauge): rain at the first, and a frame later at the second.
        later = (roots[:, :-1] * fading[:, None]).transpose(0, 2, 1) @ roots[:, 1:]
        e, n = (np.einsum("cij,cij->c", later, along) for along in (along_east, along_north))
        variance = ((roots[:, 1:] - usual[:, 1:]) ** 2).mean(axis=2) @ fading + 0.01
        solved = ((nn * e - en * n) + 1j * (ee * n - en * e)) / (ee * nn - en**2)
        motion[wet] = solved / variance * _SLOPE_KM**2 * 60 / step
    return motions
