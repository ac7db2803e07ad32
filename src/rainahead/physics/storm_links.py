"""Which storm cell of one frame is which of the next.

Each cell is carried along with the rain, and goes on as the cell that it then overlaps most. Positions are
column + 1j * row, and velocities are in pixels per minute.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from rainahead.physics.motion import Motion
from rainahead.physics.storm_cells import StormCells

LONGEST_GAP_MINUTES = 30.0
"""Few cells live longer, so across a longer gap in the frames no cell is followed."""
_FLICKER_MINUTES = 12.0  # a cell that falls below the threshold may come back as itself for so long
_LEAST_OVERLAP = 0.15  # of the smaller cell
_LEAST_PART = 0.4  # of a cell that splits off or merges in
_NEAR_KM, _NEAR_KM_PER_MINUTE = 2.0, 0.2
_LIKE_SIZE = 3.0


@dataclass(eq=False)
class Sighting:
    """One cell in one frame."""

    minute: float
    centre: complex
    size: int
    water: float
    """The sum of its pixels' rates."""
    peak: float
    is_cut: bool
    """It touches the edge of what is seen."""
    flow: complex
    """The motion of the rain in it; NaN without an earlier frame."""
    earlier: "Sighting | None" = None
    """Its own last sighting, or that of the cell that it split from."""
    shift: complex = np.nan
    """The velocity of its centre since then. Cells that split or merged are taken together."""
    growth: float = np.nan
    """The change of the logarithm of `water` per minute, of the same cells."""
    is_clear: bool = True
    """Those cells are this one alone."""
    velocity: complex = complex(np.nan, np.nan)
    """What it is expected to keep."""


@dataclass(eq=False)
class Track:
    """One cell through time."""

    sightings: list[Sighting] = field(default_factory=list)
    pixels: np.ndarray = field(default_factory=lambda: np.empty(0, complex))
    """Where it was when last seen, with any part that had moved out of sight. Empty once it has ended."""
    carried: complex = 0
    """How far the rain has moved since."""
    is_hidden: bool = False
    """The newest frame does not see the place where it should be."""
    split_from: "Track | None" = None
    merged_into: "Track | None" = None

    @property
    def last(self) -> Sighting:
        return self.sightings[-1]


class Follower:
    """Takes frames in order. What it says of one frame depends on no later one."""

    def __init__(self, pixel_km: float) -> None:
        self.pixel_km, self.minute = pixel_km, -np.inf
        self.tracks: list[Track] = []
        self.open: list[Track] = []

    def add(
        self, minute: float, rain: np.ndarray, cells: StormCells, motion: Motion | None
    ) -> list[Sighting]:
        """Gives the sightings of `cells`. `motion` is None if no frame came shortly before."""
        old = [] if motion is None else self.open
        for track in old:
            track.carried += (minute - self.minute) * _flow_at(motion, track.pixels + track.carried).mean()
        just_seen = {track for track in old if track.last.minute == self.minute}
        self.minute = minute
        seen, overlaps = list(_sightings(minute, rain, cells, motion)), _overlaps(old, cells)
        known = self._continued(old, seen, overlaps)
        known |= _split_and_merge(known, seen, [overlap for overlap in overlaps if overlap[0] in just_seen])
        tracks = [known.get(number) or Track() for number in range(len(cells))]
        self.tracks += [track for track in tracks if not track.sightings]
        for track, sighting, pixels in zip(tracks, seen, cells.parts(), strict=True):
            track.sightings.append(sighting)
            track.pixels = np.append(pixels, _out_of_sight(track, rain)) if sighting.is_cut else pixels
            track.carried, track.is_hidden = 0, False
        still_open = tracks + [
            track for track in old if track.last.minute < minute and self._waits(track, rain)
        ]
        for track in set(self.open) - set(still_open):
            track.pixels, track.is_hidden = np.empty(0, complex), False
        self.open = still_open
        return seen

    def _continued(
        self, old: list[Track], seen: list[Sighting], overlaps: list[tuple[Track, int, int]]
    ) -> dict[int, Track]:
        """The track that each cell goes on with: by overlap, and else by nearness and like size."""
        touching = [
            (track, number)
            for track, number, shared in overlaps
            if shared >= _LEAST_OVERLAP * min(track.last.size, seen[number].size)
        ]
        busy_tracks, busy_cells = {track for track, _ in touching}, {number for _, number in touching}
        near = [
            (track, number)
            for track, number in self._near([track for track in old if track not in busy_tracks], seen)
            if number not in busy_cells
        ]
        tracks: dict[int, Track] = {}
        taken = set()
        # A track that was lost takes no cell from one that was just seen.
        for track, number in sorted([*touching, *near], key=lambda pair: -pair[0].last.minute):
            if number not in tracks and track not in taken:
                tracks[number] = track
                taken.add(track)
        return tracks

    def _near(self, old: list[Track], seen: list[Sighting]) -> Iterator[tuple[Track, int]]:
        if not old or not seen:
            return
        centres = KDTree([(sighting.centre.real, sighting.centre.imag) for sighting in seen])
        expected = np.array([track.last.centre + track.carried for track in old])
        distances, numbers = centres.query(np.column_stack([expected.real, expected.imag]))
        for index in np.argsort(distances, kind="stable"):
            last, number = old[index].last, int(numbers[index])
            reach = (_NEAR_KM + _NEAR_KM_PER_MINUTE * (self.minute - last.minute)) / self.pixel_km
            if distances[index] <= reach and 1 / _LIKE_SIZE <= seen[number].size / last.size <= _LIKE_SIZE:
                yield old[index], number

    def _waits(self, track: Track, rain: np.ndarray) -> bool:
        """Whether a track that found no cell stays open."""
        if track.merged_into:
            return False
        track.is_hidden = bool(_is_unseen(track.pixels + track.carried, rain).mean() >= 0.5)
        return self.minute - track.last.minute < (
            LONGEST_GAP_MINUTES if track.is_hidden else _FLICKER_MINUTES
        )


def _sightings(
    minute: float, rain: np.ndarray, cells: StormCells, motion: Motion | None
) -> Iterator[Sighting]:
    rates, (rows, columns) = rain.take(cells.pixels), cells.rows_and_columns
    peaks, flows = np.zeros(len(cells)), _flow_at(motion, columns + 1j * rows)
    np.maximum.at(peaks, cells.owners, rates.astype(np.float64))
    fields = (
        *(cells.centres, cells.sizes, np.bincount(cells.owners, rates), peaks, cells.touch_unseen(rain)),
        cells.means(flows.real) + 1j * cells.means(flows.imag),
    )
    return (Sighting(minute, *values) for values in zip(*(field.tolist() for field in fields), strict=True))


def _out_of_sight(track: Track, rain: np.ndarray) -> np.ndarray:
    """The part of a cell that has moved where nothing is seen, if all of the cell was seen not long ago."""
    since = track.last.minute - LONGEST_GAP_MINUTES
    was_whole = any(not one.is_cut for one in track.sightings if one.minute >= since)
    moved = np.round(track.pixels + track.carried)
    return moved[_is_unseen(moved, rain) & was_whole]


def _is_unseen(positions: np.ndarray, rain: np.ndarray) -> np.ndarray:
    flat, is_inside = _flat(positions, rain.shape)
    return np.isnan(rain.take(flat)) & is_inside


def _flow_at(motion: Motion | None, positions: np.ndarray) -> np.ndarray:
    if motion is None:
        return np.full(len(positions), complex(np.nan, np.nan))
    velocity = motion.velocity.view(np.complex64)[..., 0]
    return velocity.take(_flat((positions + 0.5 + 0.5j) / motion.block - 0.5 - 0.5j, velocity.shape)[0])


def _flat(positions: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The nearest pixel of the frame, and whether the position lies in it."""
    rows, columns = np.rint(positions.imag).astype(np.intp), np.rint(positions.real).astype(np.intp)
    is_inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    return np.ravel_multi_index((rows, columns), shape, mode="clip"), is_inside


def _overlaps(old: list[Track], cells: StormCells) -> list[tuple[Track, int, int]]:
    """A carried track, a new cell and the pixels that they share, most first."""
    if not old or not len(cells):
        return []
    flat, is_inside = _flat(np.concatenate([track.pixels + track.carried for track in old]), cells.shape)
    owners = np.repeat(np.arange(len(old)), [len(track.pixels) for track in old])
    found = np.searchsorted(cells.pixels, flat).clip(max=len(cells.pixels) - 1)
    is_shared = is_inside & (cells.pixels[found] == flat)
    pairs, counts = np.unique((owners * len(cells) + cells.owners[found])[is_shared], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return [
        (old[pair // len(cells)], pair % len(cells), count)
        for pair, count in zip(pairs[order].tolist(), counts[order].tolist(), strict=True)
    ]


def _split_and_merge(
    continued: dict[int, Track], seen: list[Sighting], overlaps: list[tuple[Track, int, int]]
) -> dict[int, Track]:
    """Marks the tracks that merge, measures each cell's step, and gives the tracks that split off."""
    families = {number: ([track.last], [seen[number]]) for number, track in continued.items()}
    number_of = {track: number for number, track in continued.items()}
    split: dict[int, Track] = {}
    for track, number, shared in overlaps:
        if track in number_of:
            if number not in families and shared >= _LEAST_PART * seen[number].size:
                split[number], families[number] = Track(split_from=track), families[number_of[track]]
                families[number][1].append(seen[number])
        elif number in continued and not track.merged_into and shared >= _LEAST_PART * track.last.size:
            track.merged_into = continued[number]
            families[number][0].append(track.last)
    for number, (before, after) in families.items():
        _compare(seen[number], before, after)
    return split


def _compare(sighting: Sighting, before: list[Sighting], after: list[Sighting]) -> None:
    """Taken together, cells neither jump nor grow by splitting or merging."""
    centres = [
        sum(one.centre * one.size for one in side) / sum(one.size for one in side) for side in (before, after)
    ]
    waters = [sum(one.water for one in side) for side in (before, after)]
    span = sighting.minute - before[0].minute
    sighting.earlier, sighting.is_clear = before[0], len(before) == len(after) == 1
    sighting.shift = (centres[1] - centres[0]) / span
    sighting.growth = np.log(waters[1] / waters[0]) / span
