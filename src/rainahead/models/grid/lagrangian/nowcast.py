"""One forecast in the making: the history is encoded once, and the leads follow one by one."""

import math
from collections.abc import Mapping

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from rainahead.data.request import Request
from rainahead.data.windows import Windows
from rainahead.models.grid.extrapolation import scales_of
from rainahead.models.grid.lagrangian.context import context_of, predictor_channels
from rainahead.models.grid.lagrangian.network import HISTORY, Inputs, Network
from rainahead.models.grid.lagrangian.noise import Noise
from rainahead.models.grid.lagrangian.products import Products, members_needed, needs_every_step
from rainahead.models.grid.lagrangian.state import State
from rainahead.models.grid.lagrangian.tiles import TiledNetwork
from rainahead.models.grid.lagrangian.warping import enlarge
from rainahead.physics.motion import FRAMES, estimate_motion

# Further than this from any seen cell, and with no seen rain on its way, a cell gets no forecast.
_REACH_BEYOND_COVERAGE = 8


class Nowcast:
    @torch.inference_mode()
    def __init__(self, network: Network, state: State, windows: Windows, request: Request) -> None:
        self.request, self.step = request, 0
        rows, columns = windows.values["rain"].shape[2:]
        self.cells = (..., slice(rows), slice(columns))
        inputs = _inputs(state, windows)
        rain = inputs.rain.numpy()[self.cells]
        self.is_far = np.stack([_far_from_coverage(frames) for frames in rain])
        self.products = [
            Products(request, state.cuts, _noise(windows[case : case + 1], frames, request))
            for case, frames in enumerate(rain)
        ]
        self.tiled = TiledNetwork(network, inputs)

    def fill(self, step: int, out: Mapping[str, np.ndarray]) -> None:
        """Write the variables, each (..., case, y, x), at this many steps ahead. Steps must rise."""
        for between in range(self.step + 1, step) if needs_every_step(self.request) else ():
            self._advance(between, {})
        if out:
            self._advance(step, out)

    def velocities(self) -> list[np.ndarray]:
        """Per case, (y, x, [rightward, downward]) in cells per step, with the network's correction."""
        velocity = self.tiled.inputs.velocity + self.tiled.features.corrections[:, :2]
        return list(enlarge(velocity, self.tiled.shape.block)[self.cells].permute(0, 2, 3, 1).numpy())

    @torch.inference_mode()
    def _advance(self, step: int, out: Mapping[str, np.ndarray]) -> None:
        self.step = step
        logits, mean, shift, from_seen = (part[self.cells] for part in self.tiled.outlook(step))
        logits, mean = logits.contiguous(), mean[:, 0].exp()
        unknown = self.is_far & (from_seen[:, 0].numpy() < 0.5)
        for case, products in enumerate(self.products):
            own = {name: array[..., case, :, :] for name, array in out.items()}
            products.add(
                step, own, logits[case].numpy(), mean[case].numpy(), shift[case].numpy(), unknown[case]
            )


def _inputs(state: State, windows: Windows) -> Inputs:
    scales = scales_of(windows)
    bottom, right = (-size % state.shape.multiple for size in windows.values["rain"].shape[2:])

    def padded(values: np.ndarray, frames: int) -> torch.Tensor:
        pads = (0, right, 0, bottom, frames - values.shape[1], 0)
        tensor = torch.from_numpy(np.require(values, requirements=["C", "W"]))
        return F.pad(tensor, pads, value=math.nan) if any(pads) else tensor

    history = padded(windows.values["rain"], HISTORY)
    motions = [estimate_motion(frames[-FRAMES - 1 :], **scales) for frames in history.numpy()]
    velocity = torch.from_numpy(np.stack([motion.on_blocks(state.shape.block) for motion in motions]))
    others = [padded(state.scaled(name, windows.values[name][:, -2:]), 2) for name in state.scales]
    step_minutes, cell_km = (np.full(len(windows), value) for value in scales.values())
    context = context_of(step_minutes, cell_km, windows.issue_times if state.uses_clock else None)
    return Inputs(
        rain=history,
        velocity=velocity.permute(0, 3, 1, 2).contiguous(),
        context=torch.from_numpy(context),
        predictors=predictor_channels(others, like=history),
    )


def _noise(case: Windows, rain: np.ndarray, request: Request) -> Noise | None:
    if not (members := members_needed(request)):
        return None
    latest = np.where(np.isnan(rain[-1]), rain[-2], rain[-1])
    # With the issue time in the seed, the luck of one draw does not repeat in every forecast.
    seed = [request.seed, int(case.issue_times.astype("datetime64[s]").astype(np.int64)[0]) % 2**32]
    return Noise(latest, members=members, seed=seed, **scales_of(case))


def _far_from_coverage(frames: np.ndarray) -> np.ndarray:
    is_seen = ~np.isnan(np.fmax.reduce(frames, axis=0))
    around = np.ones((2 * _REACH_BEYOND_COVERAGE + 1,) * 2, np.uint8)
    return cv2.dilate(is_seen.view(np.uint8), around) == 0
