"""Training the network, and fitting its cuts on the validation part."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache
from typing import Annotated

import numpy as np
import torch
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from rainahead.data.needs import Needs
from rainahead.data.observations import Observations
from rainahead.models.grid.lagrangian.clips import Clips
from rainahead.models.grid.lagrangian.crops import Batch, Crops, Variety
from rainahead.models.grid.lagrangian.cuts import Cuts, nearest_lead
from rainahead.models.grid.lagrangian.distribution import KNOTS_MMH, LOG_KNOTS
from rainahead.models.grid.lagrangian.network import HISTORY, Network
from rainahead.models.interface import Model
from rainahead.models.neural import NeuralSettings, fingerprint_of
from rainahead.runtime.errors import RainaheadError
from rainahead.training.devices import choose_device
from rainahead.training.loop import Curves, Task, run_training
from rainahead.training.settings import Share

# Heavy rain is rare and matters most. Weights per threshold keep the loss a proper score.
_GAP_WEIGHTS = (0.5, 1.0, 1.5, 2.5, 3.0, 3.0, 3.0)
_MEAN_WEIGHT = 0.4
_ROUNDING = 0.999  # frames are held as float16
_CELLS_FOR_CUTS = 2_000_000
_VALUES_PER_MINUTE = 1e8  # about what a minute of training on a CPU can look at


def _as_folder(value: object) -> object:
    if isinstance(value, Model):
        raise RainaheadError("start_from takes a model's name or folder. Save the model first.")
    return str(value)


Width = Annotated[int, Field(ge=2, le=1024)]
Widths = Annotated[
    tuple[Width, Width, Annotated[int, Field(ge=20, le=1024)], Width],
    BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
]


class LagrangianSettings(NeuralSettings):
    start_from: Annotated[str, BeforeValidator(_as_folder)] = "lagrangian"
    """The model to fine-tune: by default the shipped one for this data; "scratch" for none."""
    learning_rate: PositiveFloat = 1.5e-3
    averaging: Share = 0.98
    validations: PositiveInt | None = 10
    variety: Variety = "gaps"
    """How crops are varied: none, gaps, flips or all."""
    crop: Annotated[int, Field(ge=16)] = 64
    """Patches along a crop's side. A patch is 2 cells for steps under an hour, else 1."""
    batch_cells: PositiveInt = 8192
    """Patches in a batch, which sets the number of crops."""
    validation_batches: PositiveInt = 24
    leads_per_crop: PositiveInt = 3
    memory_gb: PositiveFloat = 1.0
    """For the frames held to draw crops from. Of a larger archive, evenly spread runs are held."""
    uses_clock: bool | None = None
    """Whether to learn the daily cycle; by default with at least 20 days of one grid."""
    widths: Widths | None = None
    """Channels at each level of the U-Net, when starting from scratch."""
    dropout: Share = 0.1
    learns_motion: bool = True


class Fitting:
    def __init__(
        self,
        network: Network,
        needs: Needs,
        settings: LagrangianSettings,
        *,
        scale: Callable[[str, np.ndarray], np.ndarray],
        uses_clock: bool,
    ) -> None:
        self.network, self.needs, self.settings = network, needs, settings
        self.scale, self.uses_clock = scale, uses_clock
        self.device = choose_device(settings.device)
        self.held_out: list[Batch] = []

    def run(
        self, train: Sequence[Observations], validation: Sequence[Observations], *, began: float
    ) -> Curves:
        settings = self.settings
        most_values = settings.memory_gb * 1e9 / 2
        if self.device.type == "cpu" and settings.minutes and not settings.steps:
            most_values = min(most_values, settings.minutes * _VALUES_PER_MINUTE)
        draw = self._drawer(train, settings.variety, most_values)
        if draw is None:
            raise RainaheadError(
                "The training part has no two frames in a row with a third after them. Give more data."
            )
        if draw_held_out := self._drawer(validation, "none", most_values / 4):
            self.held_out = [draw_held_out([number]) for number in range(settings.validation_batches)]
        task = Task(
            batches=lambda number: draw([settings.seed, 1, number]),
            losses=losses,
            validate=self._validate if self.held_out else None,
            fingerprint=fingerprint_of([*train, *validation], settings),
        )
        return run_training(
            self.network, task, settings, name="lagrangian", seconds_spent=time.monotonic() - began
        )

    @torch.no_grad()
    def fit_cuts(self, cuts: Cuts) -> Cuts:
        gathered = defaultdict(list)
        stride = math.ceil(math.sqrt(sum(batch.targets.numel() for batch in self.held_out) / _CELLS_FOR_CUTS))
        for inputs, steps, targets in self.held_out:
            chances = (
                self.network(inputs, steps)
                .logits[..., ::stride, ::stride]
                .sigmoid()
                .flatten(0, 1)
                .cpu()
                .numpy()
            )
            leads = nearest_lead((steps * inputs.context[:, :1]).flatten().cpu().numpy())
            fell = targets[..., ::stride, ::stride].flatten(0, 1).cpu().numpy()
            for lead, chance, rain in zip(leads, chances, fell, strict=True):
                seen = ~np.isnan(rain)
                gathered[lead].append(
                    (chance[:, seen], rain[seen] >= np.array(KNOTS_MMH)[:, None] * _ROUNDING)
                )
        return cuts.refitted(
            {lead: [np.hstack(side) for side in zip(*pairs, strict=True)] for lead, pairs in gathered.items()}
        )

    def _validate(self, network: Network) -> float:
        total = sum(sum(losses(network, batch).values()) for batch in self.held_out)
        return float(total) / len(self.held_out)

    def _drawer(
        self, records: Sequence[Observations], variety: Variety, most_values: float
    ) -> Callable[[list[int]], Batch] | None:
        shape, settings = self.network.shape, self.settings
        clips = Clips(
            records,
            self.needs,
            scale=self.scale,
            most_values=most_values,
            block=shape.block,
            device=self.device,
        )
        if not len(clips):
            return None
        sides = np.minimum(clips.shapes[:, 1:].max(axis=0), settings.crop * shape.patch)
        rows, columns = (-(-sides // shape.multiple) * shape.multiple).tolist()
        crops = Crops(
            clips,
            shape=(rows, columns),
            leads=settings.leads_per_crop,
            longest_minutes=(settings.lead or timedelta(hours=1)) / timedelta(minutes=1),
            variety=variety,
            history=self.needs.history if isinstance(self.needs.history, int) else HISTORY,
            has_clock=self.uses_clock,
        )
        count = max(2, round(settings.batch_cells * shape.patch**2 / (rows * columns)))
        return lambda seed: crops.draw(count, np.random.default_rng(seed))


def losses(network: Network, batch: Batch) -> dict[str, Tensor]:
    """Cross-entropy at thresholds on and between the knots, and the Poisson deviance of the mean."""
    outlook = network(batch.inputs, batch.steps)
    seen = (batch.targets == batch.targets)[:, :, None].float()
    rain = batch.targets.nan_to_num(0)[:, :, None]
    # Weights may depend on the inputs, but not on the targets. These keep downpours from ruling the mean.
    latest = batch.inputs.rain[:, -2:].nan_to_num(0)
    strength = (latest.square().sum(dim=(1, 2, 3)) / (latest.sum(dim=(1, 2, 3)) + 1) + 1).sqrt()

    log_knots, weights = _constants(rain.device)
    shares = (2 * torch.rand((*batch.steps.shape, len(weights), 1, 1), device=rain.device) - 0.6).clamp(
        min=0
    ) / 1.4
    thresholds = torch.lerp(log_knots[:-1], log_knots[1:], shares).exp() * _ROUNDING
    logits = torch.lerp(outlook.logits[:, :, :-1], outlook.logits[:, :, 1:], shares)
    entropy = F.binary_cross_entropy_with_logits(logits, (rain >= thresholds).float(), reduction="none")
    deviance = outlook.log_mean.exp() - rain * outlook.log_mean + torch.xlogy(rain, rain) - rain
    cells = seen.numel()
    return {
        "distribution": ((entropy * seen).sum(dim=(0, 1, 3, 4)) * weights).sum() / cells,
        "mean": _MEAN_WEIGHT * ((deviance * seen).sum(dim=(1, 2, 3, 4)) / strength).sum() / cells,
    }


@cache
def _constants(device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.tensor(LOG_KNOTS, device=device)[:, None, None], torch.tensor(_GAP_WEIGHTS, device=device)
