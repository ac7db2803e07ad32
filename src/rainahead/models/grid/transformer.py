"""Space-time attention: each patch attends to all past and future frames of the patches around it."""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from rainahead.models.grid.networks.model import NetworkModel
from rainahead.models.grid.networks.network import GridNetwork, Shape, convolution, favour_rain
from rainahead.models.grid.networks.settings import RegressionSettings

_HEADS = 2
_SIDE = 4
"""Patches a side of the boxes in which attention runs. Boxes keep the cost linear in the grid's area."""
# Adam moves a number by about the learning rate a step, too slowly for a bias that must reach several units.
_BIAS_GAIN = 8.0


class Block(nn.Module):
    """Attention within boxes of all frames, with a learned bias for each offset in time and space."""

    def __init__(self, channels: int, frames: int, *, shift: int) -> None:
        super().__init__()
        self.shift = shift
        self.to_attend = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 3 * channels))
        self.attended = nn.Linear(channels, channels)
        self.mix = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, 2 * channels),
            nn.GELU(),
            nn.Linear(2 * channels, channels),
        )
        self.time_bias = nn.Parameter(torch.zeros(_HEADS, frames, frames))
        self.space_bias = nn.Parameter(torch.zeros(_HEADS, frames, (2 * _SIDE - 1) ** 2))
        places = torch.cartesian_prod(torch.arange(_SIDE), torch.arange(_SIDE))
        rows, columns = (places[:, None] - places + _SIDE - 1).unbind(-1)
        # As a matrix product, the look-up has a gradient that repeats exactly on a GPU.
        offsets = functional.one_hot(rows * (2 * _SIDE - 1) + columns).flatten(0, 1).T.float()
        self.offsets: Tensor
        self.register_buffer("offsets", offsets.contiguous(), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """(frame, case, row, column, channel)"""
        frames, cases, rows, columns, channels = tokens.shape
        shift = self.shift
        padded = functional.pad(
            tokens, (0, 0, shift, -(columns + shift) % _SIDE, shift, -(rows + shift) % _SIDE)
        )
        boxes = padded.view(frames, cases, padded.shape[2] // _SIDE, _SIDE, -1, _SIDE, channels)
        boxes = boxes.permute(1, 2, 4, 0, 3, 5, 6)
        attended = self._attend(boxes.reshape(-1, frames * _SIDE**2, channels)).view(boxes.shape)
        attended = attended.permute(3, 0, 1, 4, 2, 5, 6).reshape(padded.shape)
        tokens = tokens + self.attended(attended[:, :, shift : shift + rows, shift : shift + columns])
        return tokens + self.mix(tokens)

    def _attend(self, boxes: Tensor) -> Tensor:
        query, key, value = self.to_attend(boxes).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        space = (self.space_bias @ self.offsets).unflatten(-1, (_SIDE**2, 1, _SIDE**2))
        bias = _BIAS_GAIN * (space + self.time_bias[:, :, None, :, None])
        scores = (query * query.shape[-1] ** -0.5) @ key.mT + bias.flatten(3).flatten(1, 2).to(query.dtype)
        return (scores.softmax(-1, dtype=scores.dtype) @ value).transpose(1, 2).flatten(2)


class SpaceTimeTransformer(GridNetwork):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, head_kernel=3, head_gain=0.1)
        channels, frames = shape.channels, shape.history + shape.steps
        self.embed = convolution(shape.inputs * shape.patch**2, channels, shape.kernel)
        favour_rain(self.embed, shape)
        self.first_guess = convolution(shape.history * channels, shape.steps * channels, shape.kernel)
        self.times = nn.Parameter(0.02 * torch.randn(frames, 1, 1, 1, channels))
        self.blocks = nn.Sequential(
            *(Block(channels, frames, shift=depth % 2 * _SIDE // 2) for depth in range(shape.layers))
        )

    @property
    def reach(self) -> int:
        return self.shape.patch * (self.shape.kernel + 1 + (_SIDE - 1) * self.shape.layers)

    @property
    def period(self) -> int:
        return self.shape.patch * _SIDE

    def features(self, patches: Tensor, noise: Tensor | None) -> Tensor:
        history, steps = self.shape.history, self.shape.steps
        past = functional.gelu(self.embed(patches)).permute(0, 2, 3, 1).unflatten(0, (history, -1))
        stacked = past.permute(1, 2, 3, 0, 4).flatten(3).permute(0, 3, 1, 2)
        future = self.first_guess(stacked).unflatten(1, (steps, -1)).permute(1, 0, 3, 4, 2)
        tokens = self.blocks(torch.cat([past, future]) + self.times.to(past.dtype))
        return tokens[history:].flatten(0, 1).permute(0, 3, 1, 2)


class TransformerSettings(RegressionSettings):
    layers: int = Field(default=3, ge=1, le=32)

    @model_validator(mode="after")
    def _splits_into_heads(self) -> Self:
        if self.channels % _HEADS:
            raise ValueError(f"channels must be a multiple of {_HEADS}, the number of attention heads")
        return self


class Transformer(NetworkModel):
    name = "transformer"
    settings_type = TransformerSettings
    radar_patch = 8  # attention over an hour of radar frames is costly

    @staticmethod
    def build(shape: Shape) -> GridNetwork:
        return SpaceTimeTransformer(shape)
