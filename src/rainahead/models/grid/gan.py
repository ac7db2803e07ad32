"""A recurrent generator driven by noise, against a spatial and a temporal discriminator.

The plan follows Ravuri et al. (2021). Their pull of the ensemble mean towards the observation is replaced by
the fair CRPS of two members, which also rewards the right spread.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
import xarray as xr
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from rainahead.data.forecast import predictions
from rainahead.data.quantities import from_rates
from rainahead.data.request import DEFAULT_MEMBERS, Request
from rainahead.data.windows import Windows
from rainahead.models.grid.convgru import GRULayer
from rainahead.models.grid.networks.model import Batch, NetworkModel
from rainahead.models.grid.networks.network import GridNetwork, Shape, channels_last
from rainahead.models.grid.networks.recurrent import EncoderDecoder
from rainahead.models.grid.networks.settings import NetworkSettings
from rainahead.models.grid.networks.tiles import run_network
from rainahead.scores.events import reaches
from rainahead.training.losses import pair_crps
from rainahead.training.settings import Share

_NOISE_SCALES = (1, 1, 3, 9)
"""In patches, one for each channel of noise."""
_FRAMES_JUDGED = 2
_CELLS_AT_ONCE = 2**23


class GANSettings(NetworkSettings):
    momentum: Share = 0.7
    skip: bool = True
    combine: Literal["weights"] = "weights"
    adversarial_weight: PositiveFloat = 0.02
    """Of the discriminators' verdict in the generator's loss, beside the CRPS at 1."""


def white_noise_shape(shape: Shape, cells: Sequence[int]) -> tuple[int, ...]:
    """(step, channel, row, column) for one member of one case."""
    return shape.steps, len(_NOISE_SCALES), *(math.ceil(side / shape.patch) for side in cells)


def coloured(white: Tensor) -> Tensor:
    """Stretch each channel of (..., channel, row, column) to its scale."""
    rows, columns = white.shape[-2:]
    channels = []
    for images, scale in zip(white.flatten(0, -4).split(1, dim=1), _NOISE_SCALES, strict=True):
        coarse = images[..., : math.ceil(rows / scale), : math.ceil(columns / scale)]
        fine = functional.interpolate(coarse, scale_factor=scale, mode="bilinear") if scale > 1 else coarse
        channels.append(fine[..., :rows, :columns])
    return torch.cat(channels, dim=1).view(white.shape)


class Discriminator(nn.Module):
    """Scores each region of an image. Filters of unit length bound its slope, which steadies the game."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        widths = (inputs, channels, channels, channels, 1)
        self.filters = nn.ParameterList(
            nn.init.kaiming_normal_(torch.empty(after, before, 3, 3))
            for before, after in itertools.pairwise(widths)
        )

    def forward(self, images: Tensor, *, learns: bool) -> Tensor:
        images = channels_last(images)
        for depth, filters in enumerate(self.filters):
            unit = functional.normalize(filters if learns else filters.detach(), dim=(1, 2, 3))  # type: ignore[arg-type]
            images = functional.leaky_relu(images, 0.2) if depth else images
            images = functional.conv2d(images, unit, stride=2 if depth < 2 else 1, padding=1)
        return images.float()


class Contest(nn.Module):
    def __init__(self, generator: GridNetwork) -> None:
        super().__init__()
        self.generator = generator
        self.spatial = Discriminator(2, generator.shape.channels)
        self.temporal = Discriminator(
            generator.shape.history + generator.shape.steps + 1, generator.shape.channels
        )

    def forward(self, frames: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Both sides learn in one step. Each loss reaches only its own side's weights."""
        steps, *others = white_noise_shape(self.generator.shape, targets.shape[-2:])
        noise = coloured(torch.randn(steps, 2, len(frames), *others, device=frames.device))
        first, second = self.generator(frames, noise).chunk(2)
        losses = {"crps": pair_crps(first, second, targets)}
        if not self.training:  # a discriminator's verdict cannot be compared between validation runs
            return losses
        real, fake = targets.nan_to_num(), first.relu() * ~targets.isnan()
        steps_judged = torch.randperm(steps)[:_FRAMES_JUDGED].tolist()
        fooled = self._verdicts(frames, fake, steps_judged, learns=False)
        both = self._verdicts(
            torch.cat([frames, frames]), torch.cat([real, fake.detach()]), steps_judged, learns=True
        )
        hinges = [
            (1 - of_real).relu() + (1 + of_fake).relu() for of_real, of_fake in (v.chunk(2) for v in both)
        ]
        return losses | {
            "adversarial": -(fooled[0].mean() + fooled[1].mean()),
            "discriminators": hinges[0].mean() + hinges[1].mean(),
        }

    def _verdicts(self, frames: Tensor, future: Tensor, steps: list[int], *, learns: bool) -> list[Tensor]:
        """The spatial one sees single frames, the temporal one the whole run with its history."""
        seen = frames[:, -1, -1]
        singles = torch.stack([image for step in steps for image in (future[:, step], seen)], dim=1)
        runs = torch.cat([frames[:, :, 0], future, seen[:, None]], dim=1)
        return [
            self.spatial(singles.unflatten(1, (-1, 2)).flatten(0, 1), learns=learns),
            self.temporal(runs, learns=learns),
        ]


class GAN(NetworkModel):
    name = "gan"
    settings_type = GANSettings
    calibration_cells = 2**18

    @staticmethod
    def build(shape: Shape) -> GridNetwork:
        return EncoderDecoder(shape, GRULayer, noise_channels=len(_NOISE_SCALES))

    def trainee(self, settings: Any) -> nn.Module:
        return Contest(self.network)

    def losses(self, trainee: Any, batch: Batch, settings: Any) -> dict[str, Tensor]:
        return trainee(*batch)

    def loss_weights(self, settings: Any) -> dict[str, float]:
        # Adam ignores the scale of the discriminators' loss; this one keeps it from dominating the clipping.
        return dict.fromkeys(["adversarial", "discriminators"], settings.adversarial_weight)

    def expected_rain(self, history: Mapping[str, np.ndarray]) -> np.ndarray:
        keys = [(0, case) for case in range(len(history["rain"]))]
        groups = self._members(history, keys, DEFAULT_MEMBERS)
        return np.add.reduce([group.sum(axis=0) for group in groups]) / DEFAULT_MEMBERS

    def predict(self, windows: Windows, request: Request) -> xr.Dataset:
        """Means and probabilities rest on at least 20 members, however few are asked for."""
        count = max(request.members, DEFAULT_MEMBERS)
        keys = [
            (request.seed, int(stamp))
            for stamp in windows.issue_times.astype("datetime64[s]").view(np.uint64)
        ]
        sums: dict[str, Any] = {}
        members: dict[str, list[np.ndarray]] = {}
        mean: Any = 0
        for number, rates in enumerate(
            itertools.chain.from_iterable(self._members(windows.values, keys, count))
        ):
            mean += rates[:, : request.steps]
            for quantity in request.quantities:
                values = from_rates(quantity, rates[:, : request.steps], request)
                if (name := f"{quantity}_mean") in request.variables:
                    sums[name] = sums.get(name, 0) + values
                if (name := f"{quantity}_probability") in request.variables:
                    events = np.stack([reaches(values, level) for level in request.thresholds[quantity]])
                    sums[name] = sums.get(name, 0 * values) + events  # which keeps unseen cells NaN
                if (name := f"{quantity}_members") in request.variables and number < request.members:
                    members.setdefault(name, []).append(values)
        arrays = {name: total / count for name, total in sums.items()}
        if asked := [quantity for quantity in request.quantities if quantity in request.variables]:
            best = self.corrected(mean / count, "best")
            arrays = {quantity: from_rates(quantity, best, request) for quantity in asked} | arrays
        arrays |= {name: np.stack(held) for name, held in members.items()}
        return predictions(arrays, request, drawn=dict.fromkeys(request.quantities, count))

    def _members(
        self, history: Mapping[str, np.ndarray], keys: Sequence[tuple[int, int]], count: int
    ) -> Iterator[np.ndarray]:
        """Groups of (member, case, step, y, x). Each case has its own stream of noise, whatever the batch."""
        shape = white_noise_shape(self.network.shape, history["rain"].shape[-2:])
        streams = [np.random.default_rng(key) for key in keys]
        at_once = max(1, _CELLS_AT_ONCE // (history["rain"][:, 0].size * self.network.shape.steps))
        for start in range(0, count, at_once):
            size = (min(at_once, count - start), *shape)
            white = np.stack([stream.standard_normal(size, np.float32) for stream in streams], axis=1)
            noise = coloured(torch.from_numpy(white)).permute(2, 0, 1, 3, 4, 5)
            yield run_network(self.network, history, self.scaling, noise)
