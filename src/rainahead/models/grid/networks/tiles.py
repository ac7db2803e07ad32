"""Runs a network over any number of grids of any size in bounded memory, with no seams."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from rainahead.data.scaling import Scale
from rainahead.models.grid.networks.network import Network, encode
from rainahead.training.devices import device_of, to_device

# Hidden values (patches x frames x channels) in one call. A CPU is fastest when they stay in its cache.
_VALUES_PER_TILE = 2**24
_VALUES_PER_BATCH = {"cpu": 2**20}
_LARGEST_SCALED_RAIN = math.log1p(1000)


def run_network(
    network: Network,
    history: Mapping[str, np.ndarray],
    scaling: Mapping[str, Scale],
    noise: torch.Tensor | None = None,
) -> np.ndarray:
    """Rain in mm/h, (member, case, step, y, x). A cell that no frame saw is NaN."""
    shape, device = network.shape, device_of(network)
    cases, _, *cells = history["rain"].shape
    members = 1 if noise is None else noise.shape[1]
    per_cell = (shape.history + members * shape.steps) * shape.channels / shape.patch**2
    side = max(math.isqrt(int(_VALUES_PER_TILE / per_cell)), 4 * network.reach)
    batch = max(1, int(_VALUES_PER_BATCH.get(device.type, _VALUES_PER_TILE) / per_cell / math.prod(cells)))
    rain = np.empty((members, cases, shape.steps, *cells), np.float32)
    axes = [list(_spans(length, side, network)) for length in cells]
    for start, (y, y_kept), (x, x_kept) in itertools.product(range(0, cases, batch), *axes):
        some = slice(start, start + batch)
        frames = encode({name: history[name][some, :, y, x] for name in scaling}, scaling)
        own = noise if noise is None else noise[:, :, some, :, _patches(y, network), _patches(x, network)]
        with torch.inference_mode():
            scaled = network(*to_device((frames, own), device)).clamp(0, _LARGEST_SCALED_RAIN).expm1()
        tile = scaled.unflatten(0, (members, -1)).cpu().numpy()
        np.copyto(tile, np.nan, where=frames[:, -1:, -1] == 0)
        rain[:, some, :, y, x][..., y_kept, x_kept] = tile[..., y_kept, x_kept]
    return rain


def _spans(length: int, side: int, network: Network) -> Iterator[tuple[slice, slice]]:
    """The cells that each tile reads along one axis, and the part of them that it gives."""
    halo = math.ceil(network.reach / network.period) * network.period
    count = 1 if length <= side else math.ceil(length / max(side - 2 * halo, network.period))
    core = math.ceil(length / count / network.period) * network.period
    for start in range(0, length, core):
        first = max(start - halo, 0)
        yield slice(first, min(start + core + halo, length)), slice(start - first, start - first + core)


def _patches(cells: slice, network: Network) -> slice:
    return slice(cells.start // network.shape.patch, math.ceil(cells.stop / network.shape.patch))
