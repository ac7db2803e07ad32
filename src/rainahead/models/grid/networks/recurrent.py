"""The recurrent encoder-decoder (Shi et al. 2015), for any kind of cell."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rainahead.models.grid.networks.network import GridNetwork, Shape, channels_last, convolution, favour_rain

State = tuple[Tensor, ...]
"""The hidden state comes first."""


class RecurrentLayer(nn.Module, ABC):
    gates: int

    def __init__(self, inputs: int, channels: int, kernel: int) -> None:
        super().__init__()
        self.from_input = convolution(inputs, self.gates * channels, kernel) if inputs else None
        self.from_state = convolution(channels, self.gates * channels, kernel, bias=not inputs)

    @abstractmethod
    def begin(self, from_input: Tensor) -> State:
        """The step from a state of zeros, where the state's convolution has nothing to add."""

    @abstractmethod
    def advance(self, from_input: Tensor | None, state: State) -> State:
        """One step. `from_input` is the convolved input."""

    def forward(self, inputs: Tensor | None, state: State, steps: int) -> tuple[list[Tensor], State]:
        """`inputs` holds all steps, (step * case, ...), so that they are convolved at once."""
        each_input: Sequence[Tensor | None] = [None] * steps
        if self.from_input is not None:
            each_input = self.from_input(inputs).chunk(steps)
        hidden = []
        for from_input in each_input:
            state = self.advance(from_input, state) if state or from_input is None else self.begin(from_input)
            hidden.append(state[0])
        return hidden, state


class EncoderDecoder(GridNetwork):
    """Each layer of the decoder starts from the state in which that layer of the encoder ended."""

    def __init__(self, shape: Shape, layer: type[RecurrentLayer], *, noise_channels: int = 0) -> None:
        super().__init__(shape)
        self.encoder, self.decoder = (
            nn.ModuleList(
                layer(shape.channels if depth else inputs, shape.channels, shape.kernel)
                for depth in range(shape.layers)
            )
            for inputs in (shape.inputs * shape.patch**2, noise_channels)
        )
        favour_rain(self.get_submodule("encoder.0.from_input"), shape)

    @property
    def reach(self) -> int:
        shape = self.shape
        return shape.patch * (1 + (shape.history + shape.steps + shape.layers - 1) * (shape.kernel // 2))

    def features(self, patches: Tensor, noise: Tensor | None) -> Tensor:
        """`noise` is (step, member, case, channel, row, column)."""
        hidden, states = [patches], []
        for layer in self.encoder:
            hidden, state = layer(_joined(hidden), (), self.shape.history)
            states.append(state)
        hidden = []
        if noise is not None:
            hidden = [channels_last(noise.flatten(0, 2))]
            states = [tuple(_joined([part] * noise.shape[1]) for part in state) for state in states]
        for layer, state in zip(self.decoder, states, strict=True):
            hidden, _ = layer(_joined(hidden) if hidden else None, state, self.shape.steps)
        return _joined(hidden)


def _joined(steps: list[Tensor]) -> Tensor:
    return steps[0] if len(steps) == 1 else torch.cat(steps)
