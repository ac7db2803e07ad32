"""An encoder-decoder of convolutional GRUs, in the form of Shi et al. (2017)."""

import torch
from torch import Tensor

from rainahead.models.grid.networks.model import NetworkModel
from rainahead.models.grid.networks.network import GridNetwork, Shape
from rainahead.models.grid.networks.recurrent import EncoderDecoder, RecurrentLayer, State


class GRULayer(RecurrentLayer):
    """The reset gate acts after the state's convolution, so that one convolution serves all three gates."""

    gates = 3

    def begin(self, from_input: Tensor) -> State:
        _, update, candidate = from_input.chunk(3, dim=1)
        return (update.sigmoid() * candidate.tanh(),)

    def advance(self, from_input: Tensor | None, state: State) -> State:
        (hidden,) = state
        sizes = [2 * hidden.shape[1], hidden.shape[1]]
        gates, from_state = self.from_state(hidden).split(sizes, dim=1)
        from_state = from_state.clone()
        if from_input is None:
            reset, update = gates.sigmoid().chunk(2, dim=1)
            candidate = reset * from_state
        else:
            input_gates, input_part = from_input.split(sizes, dim=1)
            reset, update = (gates + input_gates).sigmoid_().chunk(2, dim=1)
            candidate = torch.addcmul(input_part, reset, from_state)
        return (torch.lerp(hidden, candidate.tanh_(), update),)


class ConvGRU(NetworkModel):
    name = "convgru"

    @staticmethod
    def build(shape: Shape) -> GridNetwork:
        return EncoderDecoder(shape, GRULayer)
