"""The recurrent encoder-decoder as a textbook writes it: float32, one step at a time, states from zeros.

It is the oracle of the tests and the yardstick of benchmarks/training_step.py. Weights are named as ours.
"""

import torch
from torch import nn


class PlainCell(nn.Module):
    def __init__(self, kind, inputs, channels, kernel):
        super().__init__()
        self.kind = kind
        outputs = {"gru": 3, "lstm": 4}[kind] * channels
        if inputs:
            self.from_input = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
        self.from_state = nn.Conv2d(channels, outputs, kernel, padding=kernel // 2, bias=not inputs)

    def forward(self, x, h, c):
        from_state = self.from_state(h)
        if self.kind == "lstm":
            i, f, o, g = (from_state if x is None else from_state + self.from_input(x)).chunk(4, dim=1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            return torch.sigmoid(o) * torch.tanh(c), c
        hr, hz, hn = from_state.chunk(3, dim=1)
        xr, xz, xn = (0, 0, 0) if x is None else self.from_input(x).chunk(3, dim=1)
        r, z = torch.sigmoid(xr + hr), torch.sigmoid(xz + hz)
        return (1 - z) * h + z * torch.tanh(xn + r * hn), c


class PlainEncoderDecoder(nn.Module):
    def __init__(self, kind, shape):
        super().__init__()
        self.shape = shape
        self.head = nn.Conv2d(shape.channels, 1, 1)
        deeper = [shape.channels] * (shape.layers - 1)
        self.encoder = nn.ModuleList(
            PlainCell(kind, n, shape.channels, shape.kernel) for n in [shape.inputs, *deeper]
        )
        self.decoder = nn.ModuleList(PlainCell(kind, n, shape.channels, shape.kernel) for n in [0, *deeper])

    def forward(self, frames):
        zeros = frames.new_zeros(len(frames), self.shape.channels, *frames.shape[-2:])
        states = [(zeros, zeros)] * self.shape.layers

        def step(cells, x):
            for depth, cell in enumerate(cells):
                states[depth] = cell(x, *states[depth])
                x = states[depth][0]
            return x

        for frame in frames.unbind(1):
            step(self.encoder, frame)
        return torch.cat([self.head(step(self.decoder, None)) for _ in range(self.shape.steps)], dim=1)
