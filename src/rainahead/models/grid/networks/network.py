"""What every grid network takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rainahead.data.scaling import Scale
from rainahead.runtime.options import Options


class Shape(Options):
    inputs: int
    history: int
    steps: int
    channels: int
    layers: int
    kernel: int
    patch: int
    skip: bool

    @property
    def settings(self) -> dict[str, Any]:
        """Those that it follows from, and that fine-tuning keeps."""
        return self.model_dump(exclude={"steps"})


def encode(history: Mapping[str, np.ndarray], scaling: Mapping[str, Scale]) -> np.ndarray:
    """(case, frame, channel, y, x): the scaled variables, rain first, and last whether rain was seen.

    A hole takes the cell's value from the frame before, or failing that from a later one in the window.
    Outside the grid the networks pad with zeros, so there too "seen" is 0.
    """
    cases, frames, *cells = history["rain"].shape
    encoded = np.empty((cases, frames, len(scaling) + 1, *cells), np.float32)
    for channel, (name, scale) in enumerate(scaling.items()):
        values = scale.apply(history[name])
        is_hole = np.isnan(values)
        if (is_hole != is_hole[:, :1]).any():
            pairs = [(at, at - 1) for at in range(1, frames)]
            for to, source in pairs + [pair[::-1] for pair in reversed(pairs)]:
                np.copyto(values[:, to], values[:, source], where=np.isnan(values[:, to]))
            is_hole = np.isnan(values)
        encoded[:, :, channel] = np.where(is_hole, np.float32(scale.usual), values)
        if name == "rain":
            encoded[:, :, -1] = ~is_hole
    return encoded


def convolution(inputs: int, outputs: int, kernel: int, *, bias: bool = True) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)
    layer.weight.data = channels_last(layer.weight.data)
    return layer


def favour_rain(first_layer: nn.Module, shape: Shape) -> None:
    """Scaled rain is mostly near zero, so with even weights the other predictors would drown it at first."""
    first_layer.get_parameter("weight").data[:, : shape.patch**2] *= 4


def channels_last(images: Tensor) -> Tensor:
    """The memory order in which convolutions are fastest, on CPUs and GPUs alike."""
    return images.contiguous(memory_format=torch.channels_last)


class Network(nn.Module, ABC):
    """From encoded frames to scaled rain, on a grid of any size."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many cells away an input can change an output."""

    @property
    def period(self) -> int:
        """Shifting the input by a multiple of so many cells shifts the output alike."""
        return self.shape.patch


class GridNetwork(Network):
    """Works on patches of cells."""

    def __init__(self, shape: Shape, *, head_kernel: int = 1, head_gain: float = 1) -> None:
        super().__init__(shape)
        self.head = convolution(shape.channels, (1 + shape.skip) * shape.patch**2, head_kernel)
        # The cells of a patch start alike; otherwise a chequered pattern outlasts a short training.
        by_cell = self.head.weight.data.unflatten(0, (-1, shape.patch**2))
        by_cell.copy_(by_cell[:, :1] * (0.1 if shape.skip else head_gain))
        nn.init.zeros_(self.head.get_parameter("bias"))

    @abstractmethod
    def features(self, patches: Tensor, noise: Tensor | None) -> Tensor:
        """From (frame * case, channel, row, column) to (step * member * case, channel, row, column)."""

    def forward(self, frames: Tensor, noise: Tensor | None = None) -> Tensor:
        """From (case, frame, channel, y, x) to (member * case, step, y, x), in float32."""
        patch, (rows, columns) = self.shape.patch, frames.shape[-2:]
        images = frames.transpose(0, 1).flatten(0, 1)
        if torch.is_autocast_enabled(device := frames.device.type):
            images = images.to(torch.get_autocast_dtype(device))
        if patch > 1:
            images = functional.pixel_unshuffle(
                functional.pad(images, (0, -columns % patch, 0, -rows % patch)), patch
            )
        output = functional.pixel_shuffle(self.head(self.features(channels_last(images), noise)), patch)
        output = output[..., :rows, :columns].float().unflatten(0, (self.shape.steps, -1, len(frames)))
        if self.shape.skip:
            change, growth = output.unbind(3)
            output = torch.addcmul(change, 1 + growth, frames[:, -1, 0])
        return output.reshape(self.shape.steps, -1, rows, columns).transpose(0, 1)
