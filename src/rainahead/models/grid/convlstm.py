"""An encoder-decoder of convolutional LSTMs (Shi et al. 2015), without peepholes."""

import torch
from torch import Tensor

from rainahead.models.grid.networks.model import NetworkModel
from rainahead.models.grid.networks.network import GridNetwork, Shape
from rainahead.models.grid.networks.recurrent import EncoderDecoder, RecurrentLayer, State


class LSTMLayer(RecurrentLayer):
    gates = 4

    def begin(self, from_input: Tensor) -> State:
        input_gate, _, output_gate, candidate = _activate(from_input)
        cell = input_gate * candidate
        return output_gate * cell.tanh(), cell

    def advance(self, from_input: Tensor | None, state: State) -> State:
        gates = self.from_state(state[0])
        if from_input is not None:
            gates = gates + from_input
        input_gate, forget_gate, output_gate, candidate = _activate(gates)
        cell = torch.addcmul(forget_gate * state[1], input_gate, candidate)
        return output_gate * cell.tanh(), cell


def _activate(summed: Tensor) -> tuple[Tensor, ...]:
    gates, candidate = summed.split(summed.shape[1] // 4 * 3, dim=1)
    return *gates.sigmoid().chunk(3, dim=1), candidate.tanh()


class ConvLSTM(NetworkModel):
    name = "convlstm"

    @staticmethod
    def build(shape: Shape) -> GridNetwork:
        return EncoderDecoder(shape, LSTMLayer)
