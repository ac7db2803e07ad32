"""`lagrangian`: the model around the network."""

import math
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch.nn import functional as F

from rainahead.data.errors import RainaheadError
from rainahead.data.forecast import predictions
from rainahead.data.geometry import cell_size_km
from rainahead.data.needs import Needs
from rainahead.data.observations import Observations, step_of
from rainahead.data.options import Options
from rainahead.data.request import MOTION, Request
from rainahead.data.scaling import Scale, summarise
from rainahead.data.times import HOUR
from rainahead.data.windows import Windows
from rainahead.models.grid.extrapolation import motion_variables, scales_of
from rainahead.models.grid.lagrangian.context import CHANNELS_PER_PREDICTOR, context_of, predictor_channels
from rainahead.models.grid.lagrangian.cuts import Cuts
from rainahead.models.grid.lagrangian.fitting import Fitting, LagrangianSettings
from rainahead.models.grid.lagrangian.network import HISTORY, Inputs, Network, Shape
from rainahead.models.grid.lagrangian.noise import Noise
from rainahead.models.grid.lagrangian.products import Products, empty_arrays, members_needed, steps_needed
from rainahead.models.grid.lagrangian.tiles import TiledNetwork
from rainahead.models.grid.lagrangian.warping import enlarge
from rainahead.models.interface import Model, Provenance
from rainahead.models.neural import load_weights, save_weights
from rainahead.models.resolve import resolve_model
from rainahead.physics.clutter import without_clutter
from rainahead.physics.motion import FRAMES, estimate_motion
from rainahead.training.devices import seeded

_PATCHES_PER_PASS = 2**16
_DAYS_FOR_CLOCK = 20
# Further than this from any seen cell, and with no seen rain on its way, a cell gets no forecast.
_REACH_BEYOND_COVERAGE = 8


class State(Options):
    shape: Shape = Shape()
    scales: dict[str, Scale] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Of the predictors besides rain."""
    uses_clock: bool = False
    cuts: Cuts = Cuts()


class Lagrangian(Model):
    name = "lagrangian"
    settings_type = LagrangianSettings

    def __init__(self, needs: Needs, state: State, *, seed: int = 0) -> None:
        self.needs, self.state = needs, state
        with seeded(seed):
            self.network = Network(state.shape).eval()

    @classmethod
    def fit(cls, train: Sequence[Observations], validation: Sequence[Observations], settings: Any) -> Self:
        began = time.monotonic()
        for record in train:
            Needs(kind="grid", history=2, least_history=2).check(record, model=cls.name)
        parent = _parent(settings.start_from, train[0])
        state = _starting_state(train, settings, parent)
        model = cls(_needs(train, settings, state), state, seed=settings.seed)
        if parent:
            model._inherit(parent)
        fitting = Fitting(
            model.network, model.needs, settings, scale=model._scale, uses_clock=state.uses_clock
        )
        curves = fitting.run(train, validation, began=began)
        model.network.half().float()  # as it will be stored
        model.state = state.model_copy(update={"cuts": fitting.fit_cuts(state.cuts)})
        model.network.cpu()
        model.provenance = Provenance(curves=curves, fitted_on=parent.provenance.fitted_on if parent else ())
        return model

    @torch.inference_mode()
    def predict(self, windows: Windows, request: Request) -> xr.Dataset:
        shape = windows.values["rain"].shape[2:]
        arrays = empty_arrays(request, len(windows), shape)
        velocities: list[np.ndarray] = []
        together = max(1, _PATCHES_PER_PASS * self.state.shape.patch**2 // math.prod(shape))
        for first in range(0, len(windows), together):
            some = slice(first, first + together)
            views = {name: array[..., some, :, :, :] for name, array in arrays.items()}
            velocities += self._predict_some(windows[some], request, views)
        return predictions(arrays | motion_variables(velocities, windows), request)

    def write_state(self, folder: Path) -> dict[str, Any]:
        copy = type(self)(self.needs, self.state).network
        copy.load_state_dict(self.network.state_dict())
        save_weights(copy.half(), folder)
        return self.state.model_dump(mode="json")

    @classmethod
    def read_state(cls, folder: Path, state: dict[str, Any], needs: Needs) -> Self:
        model = cls(needs, State(**state))
        load_weights(model.network, folder)
        return model

    def _predict_some(
        self, windows: Windows, request: Request, arrays: dict[str, np.ndarray]
    ) -> list[np.ndarray]:
        """Fill in `arrays`, and give each case's motion if that is asked for."""
        rain = without_clutter(windows.values["rain"])
        rows, columns = rain.shape[2:]
        tiled = TiledNetwork(self.network, self._inputs(windows, rain))
        is_far = np.stack([_far_from_coverage(frames) for frames in rain])
        products = [
            Products(
                request,
                {name: array[..., case, :, :, :] for name, array in arrays.items()},
                self.state.cuts,
                self._noise(windows[case : case + 1], rain[case], request),
            )
            for case in range(len(windows))
        ]
        for step in steps_needed(request) if arrays else ():
            logits, log_mean, shift, from_seen = (part[..., :rows, :columns] for part in tiled.outlook(step))
            unknown = is_far & (from_seen[:, 0].numpy() < 0.5)
            parts = (logits.contiguous().numpy(), log_mean[:, 0].exp().numpy(), shift.numpy(), unknown)
            for product, *outlook in zip(products, *parts, strict=True):
                product.add(step, *outlook)
        if MOTION not in request.variables:
            return []
        velocity = enlarge(tiled.inputs.velocity + tiled.features.corrections[:, :2], self.state.shape.block)
        return list(velocity[..., :rows, :columns].permute(0, 2, 3, 1).numpy())

    def _inputs(self, windows: Windows, rain: np.ndarray) -> Inputs:
        shape, scales = self.state.shape, scales_of(windows)
        bottom, right = (-size % shape.multiple for size in rain.shape[2:])

        def padded(values: np.ndarray, frames: int) -> torch.Tensor:
            pads = (0, right, 0, bottom, frames - values.shape[1], 0)
            tensor = torch.from_numpy(np.require(values, requirements="CW"))
            return F.pad(tensor, pads, value=math.nan) if any(pads) else tensor

        history = padded(rain, HISTORY)
        motions = [
            estimate_motion(frames[-FRAMES - 1 :], **scales).on_blocks(shape.block)
            for frames in history.numpy()
        ]
        others = [padded(self._scale(name, windows.values[name][:, -2:]), 2) for name in self.state.scales]
        step_minutes, cell_km = (np.full(len(windows), value) for value in scales.values())
        context = context_of(step_minutes, cell_km, windows.issue_times if self.state.uses_clock else None)
        velocity = torch.from_numpy(np.stack(motions)).permute(0, 3, 1, 2).contiguous()
        return Inputs(history, velocity, torch.from_numpy(context), predictor_channels(others, like=history))

    def _noise(self, case: Windows, rain: np.ndarray, request: Request) -> Noise | None:
        if not (members := members_needed(request)):
            return None
        latest = np.where(np.isnan(rain[-1]), rain[-2], rain[-1])
        # With the issue time in the seed, the luck of one draw does not repeat in every forecast.
        seed = [request.seed, int(case.issue_times.astype("datetime64[s]").astype(np.int64)[0]) % 2**32]
        return Noise(latest, members=members, seed=seed, **scales_of(case))

    def _scale(self, name: str, values: np.ndarray) -> np.ndarray:
        scale = self.state.scales[name]
        return scale.apply(values) - np.float32(scale.usual)

    def _inherit(self, parent: "Lagrangian") -> None:
        """Predictors that are new start with no say, so training starts from the parent's skill."""
        weights = parent.network.state_dict()
        if list(parent.state.scales) != list(self.state.scales):
            weights.pop("predictor_stem.weight", None)
        self.network.load_state_dict(weights, strict=False)


def _far_from_coverage(frames: np.ndarray) -> np.ndarray:
    is_seen = ~np.isnan(np.fmax.reduce(frames, axis=0))
    around = np.ones((2 * _REACH_BEYOND_COVERAGE + 1,) * 2, np.uint8)
    return cv2.dilate(is_seen.view(np.uint8), around) == 0


def _parent(start_from: str, record: Observations) -> Lagrangian | None:
    if start_from.lower() == "scratch":
        return None
    parent = resolve_model(start_from, record)
    if not isinstance(parent, Lagrangian):
        raise RainaheadError(
            f"{start_from} is a {parent.name} model; lagrangian can only start from its own kind."
        )
    return parent


def _starting_state(
    train: Sequence[Observations], settings: LagrangianSettings, parent: Lagrangian | None
) -> State:
    state = parent.state if parent else State()
    shared = [str(name) for name in train[0].data_vars if all(name in record for record in train)]
    if absent := [name for name in settings.predictors or () if name not in shared]:
        raise RainaheadError(
            f"The predictor {absent[0]} is not in the data, which holds {', '.join(shared)}."
        )
    summaries = summarise(train, [name for name in settings.predictors or shared if name != "rain"])
    scales = {name: Scale.of(name, summary) for name, summary in summaries.items() if summary.count}
    shape = {
        "patch": 1 if min(map(step_of, train)) >= HOUR else 2,
        "widths": state.shape.widths if parent else settings.widths or state.shape.widths,
        "predictors": CHANNELS_PER_PREDICTOR * len(scales),
        "dropout": settings.dropout,
        "learns_motion": settings.learns_motion,
    }
    is_long = len(train) == 1 and train[0].sizes["time"] * step_of(train[0]) >= timedelta(
        days=_DAYS_FOR_CLOCK
    )
    return state.model_copy(
        update={
            "shape": state.shape.model_copy(update=shape),
            "scales": state.scales if list(state.scales) == list(scales) else scales,
            "uses_clock": is_long if settings.uses_clock is None else settings.uses_clock,
        }
    )


def _needs(train: Sequence[Observations], settings: LagrangianSettings, state: State) -> Needs:
    steps = [step_of(record) for record in train]
    cells = [size for record in train if (size := math.sqrt(math.prod(cell_size_km(record)))) > 0]
    history = settings.history or HISTORY
    frames = history if isinstance(history, int) else math.ceil(history / min(steps))
    if not 2 <= frames <= HISTORY:
        raise RainaheadError(f"lagrangian takes a history of 2 to {HISTORY} frames, not {frames}.")
    lead = pd.Timedelta(settings.lead or HOUR)
    return Needs(
        kind="grid",
        variables=("rain", *state.scales),
        history=frames,
        least_history=2,
        steps=(min(steps), max(steps)),
        cells_km=(min(cells) / 1.5, max(cells) * 1.5) if cells else None,
        lead=lead,
        longest_lead=lead,
    )
