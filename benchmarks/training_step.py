"""One ConvGRU training step at the grid paper's size, beside the plain float32 version.

To see a CPU without bfloat16 on one that has it, set ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2.
"""

import argparse

import torch

from benchmarks.measure import print_table, side_by_side
from rainahead.models.grid.convgru import ConvGRU
from rainahead.models.grid.networks.network import Shape
from rainahead.training.devices import has_native_bfloat16
from rainahead.training.losses import mse
from tests.plain_recurrent import PlainEncoderDecoder

# Six variables, and the channel that says where rain was seen.
PAPER = Shape(inputs=7, history=3, steps=3, channels=20, layers=2, kernel=5, patch=1, skip=False)
CELLS = (101, 235)


def activation_megabytes(forward):
    """What autograd keeps for the backward pass, counting each block of memory once."""
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        forward()
    return sum(storage.nbytes() for storage in kept.values()) / 1e6


def training_step(network, loss, frames, targets, *, bfloat16):
    optimiser = torch.optim.AdamW(network.parameters(), lr=1e-4)

    def forward():
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return loss(network(frames), targets)

    def step():
        optimiser.zero_grad()
        forward().backward()
        optimiser.step()

    return forward, step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    batch = torch.rand(options.batch, 3, PAPER.inputs, *CELLS), torch.rand(options.batch, 3, *CELLS)
    plain = PlainEncoderDecoder("gru", PAPER)
    versions = {
        "plain, float32": training_step(plain, torch.nn.functional.mse_loss, *batch, bfloat16=False),
        "Rainahead, float32": training_step(ConvGRU.build(PAPER), mse, *batch, bfloat16=False),
    }
    if has_native_bfloat16(torch.device("cpu")):
        versions["Rainahead, bfloat16"] = training_step(ConvGRU.build(PAPER), mse, *batch, bfloat16=True)
    seconds = side_by_side({name: step for name, (_, step) in versions.items()}, repeats=options.repeats)
    memory = {name: activation_megabytes(forward) for name, (forward, _) in versions.items()}
    rows = [
        {
            "Version": name,
            "Seconds a step": seconds[name],
            "Times faster": seconds["plain, float32"] / seconds[name],
            "Activations, MB": memory[name],
            "Share of plain": memory[name] / memory["plain, float32"],
        }
        for name in versions
    ]
    print_table(rows, title=f"Batch of {options.batch}, {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
