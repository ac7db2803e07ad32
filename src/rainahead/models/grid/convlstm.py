"""An encoder-decoder of convolutional LSTMs (Shi et al. 2015), without peepholes."""

import torch
from torch import Tensor

from rainahead.models.grid.networks.model import NetworkModel
from rainahead.models.grid.networks.network import Network, Shape
from rainahead.models.grid.networks.recurrent import EncoderDecoder, Layer, State


class LSTMLayer(Layer):
    gates = 4

    def begin(self, drive: Tensor) -> State:
        admit, _, show, new = _activate(drive)
        cell = admit * new
        return show * cell.tanh(), cell

    def advance(self, drive: Tensor | None, state: State) -> State:
        recalled = self.from_state(state[0])
        admit, keep, show, new = _activate(recalled if drive is None else recalled + drive)
        cell = torch.addcmul(keep * state[1], admit, new)
        return show * cell.tanh(), cell


def _activate(gates: Tensor) -> tuple[Tensor, ...]:
    doors, new = gates.split(gates.shape[1] // 4 * 3, dim=1)
    return *doors.sigmoid().chunk(3, dim=1), new.tanh()


class ConvLSTM(NetworkModel):
    name = "convlstm"

    @staticmethod
    def build(shape: Shape) -> Network:
        return EncoderDecoder(shape, LSTMLayer)
