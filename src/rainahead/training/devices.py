"""Where tensors live, in which precision, and which random numbers they get."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rainahead.runtime.errors import RainaheadError
from rainahead.training.settings import LoopSettings

if TYPE_CHECKING:
    from lightning_fabric import Fabric


def choose_device(name: str = "auto") -> torch.device:
    """With auto: CUDA, else Apple's MPS, else the CPU."""
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    name = name.strip().lower()
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count))
    if not (parts := re.fullmatch(r"(cpu|cuda|mps)(?::(\d+))?", name)):
        raise RainaheadError(f"Unknown device {name!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    if int(parts[2] or 0) >= present[parts[1]]:
        raise RainaheadError(f"PyTorch finds no device {name} here. Leave device at auto, or choose cpu.")
    return torch.device(name)


def device_of(module: torch.nn.Module) -> torch.device:
    return next(module.parameters()).device


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return (
        device.type == "cpu"
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx512_bf16_supported()
    )


def map_tensors(function: Callable[[torch.Tensor], Any], batch: Any) -> Any:
    """Apply `function` to each tensor or NumPy array in nested dicts, lists and tuples."""
    if isinstance(batch, torch.Tensor | np.ndarray):
        return function(torch.as_tensor(batch))
    if isinstance(batch, Mapping):
        return {name: map_tensors(function, item) for name, item in batch.items()}
    if isinstance(batch, tuple | list):
        return getattr(batch, "_make", type(batch))([map_tensors(function, item) for item in batch])
    return batch


def to_device(batch: Any, device: torch.device) -> Any:
    return map_tensors(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"), batch)


def reseed(device: torch.device, *key: int) -> None:
    """Seed the CPU's generator and this device's, and no other."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index or 0].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Random numbers from `seed` inside, as for new weights. The caller's own go on afterwards."""
    device = device or torch.device("cpu")
    if device.type == "cpu":
        fork = torch.random.fork_rng(devices=[])
    else:
        fork = torch.random.fork_rng(devices=[device.index or 0], device_type=device.type)
    with fork:
        reseed(device, seed)
        yield


@contextmanager
def launched(settings: LoopSettings) -> Iterator["Fabric"]:
    """A Fabric for these settings. With several devices, it starts the running program once for each."""
    from lightning_fabric import Fabric

    device = choose_device(settings.device)
    if device.type != "cpu":
        choose_device(f"{device.type}:{settings.devices - 1}")
    is_half = has_native_bfloat16(device) if settings.precision == "auto" else settings.precision != "float32"
    is_shared = settings.devices * settings.nodes > 1
    chatter, cudnn = logging.getLogger("lightning_fabric"), torch.backends.cudnn
    level, was_deterministic = chatter.level, cudnn.deterministic
    chatter.setLevel(logging.WARNING)
    cudnn.deterministic = was_deterministic or settings.minutes is None
    try:
        fabric = Fabric(
            accelerator=device.type,
            devices=[device.index or 0] if device.type == "cuda" and not is_shared else settings.devices,
            num_nodes=settings.nodes,
            strategy="ddp" if is_shared else "auto",
            precision="bf16-mixed" if is_half else "32-true",
        )
        if is_shared:
            fabric.launch()
        with seeded(settings.seed, fabric.device):
            yield fabric
    finally:
        chatter.setLevel(level)
        cudnn.deterministic = was_deterministic
