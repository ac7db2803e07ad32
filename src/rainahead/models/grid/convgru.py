"""An encoder-decoder of convolutional GRUs, in the form of Shi et al. (2017)."""

import torch
from torch import Tensor

from rainahead.models.grid.networks.model import NetworkModel
from rainahead.models.grid.networks.network import Network, Shape
from rainahead.models.grid.networks.recurrent import EncoderDecoder, Layer, State


class GRULayer(Layer):
    """The reset gate acts after the state's convolution, so that one convolution serves all three gates."""

    gates = 3

    def begin(self, drive: Tensor) -> State:
        _, update, new = drive.chunk(3, dim=1)
        return (update.sigmoid() * new.tanh(),)

    def advance(self, drive: Tensor | None, state: State) -> State:
        (hidden,) = state
        sizes = [2 * hidden.shape[1], hidden.shape[1]]
        gates, recalled = self.from_state(hidden).split(sizes, dim=1)
        recalled = recalled.clone()
        if drive is None:
            reset, update = gates.sigmoid().chunk(2, dim=1)
            new = reset * recalled
        else:
            driven_gates, driven = drive.split(sizes, dim=1)
            reset, update = (gates + driven_gates).sigmoid_().chunk(2, dim=1)
            new = torch.addcmul(driven, reset, recalled)
        return (torch.lerp(hidden, new.tanh_(), update),)


class ConvGRU(NetworkModel):
    name = "convgru"

    @staticmethod
    def build(shape: Shape) -> Network:
        return EncoderDecoder(shape, GRULayer)
