"""The weights under training, with all that must survive a kill: optimiser, average and best so far."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from rainahead.training.checkpoint import Groups
from rainahead.training.gradients import Gradient
from rainahead.training.settings import LoopSettings

if TYPE_CHECKING:
    from lightning_fabric import Fabric


class Learner:
    def __init__(self, module: nn.Module, settings: LoopSettings, fabric: "Fabric") -> None:
        self.settings, self.fabric = settings, fabric
        self.average = copy.deepcopy(module).to(fabric.device) if settings.averaging else None
        self.module = module.to(fabric.device)
        self.parameters = _trainable(module)
        self._averaged = _trainable(self.average) if self.average is not None else []
        self.gradient = Gradient(self.parameters)
        self.optimiser = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}[settings.optimiser](
            self.parameters,
            lr=settings.learning_rate,
            betas=(settings.momentum, 0.999),
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self.best: Mapping[str, Tensor] = {}

    def update(
        self, losses: Mapping[str, Tensor], weights: Mapping[str, float], *, rate_factor: float, step: int
    ) -> Tensor:
        """One optimiser step; gives the loss. Nothing here waits for the device."""
        loss = self.gradient.compute(losses, weights, self.settings.combine)
        if self.fabric.world_size > 1:  # by hand, as DDP's hooks allow only one backward pass a step
            torch.distributed.all_reduce(self.gradient.vector.div_(self.fabric.world_size))
        self.gradient.limit(self.settings.clip)
        self.optimiser.param_groups[0]["lr"] = self.settings.learning_rate * rate_factor
        self.optimiser.step()
        if self.average is not None:  # a short memory at first, or the random start would linger
            decay = min(self.settings.averaging, (1 + step) / (10 + step))
            get_ema_multi_avg_fn(decay)(self._averaged, self.parameters, step)
        return loss

    def candidate(self) -> nn.Module:
        """The weights that would be kept now."""
        if self.average is None:
            return self.module.eval()
        for ours, theirs in zip(self.average.buffers(), self.module.buffers(), strict=True):
            ours.copy_(theirs)
        return self.average.eval()

    def keep_candidate(self) -> None:
        self.best = {name: tensor.clone() for name, tensor in self.candidate().state_dict().items()}

    def finish(self) -> None:
        self.module.load_state_dict(self.best)
        self.module.eval().zero_grad(set_to_none=True)

    def state(self) -> Groups:
        moments = {f"moments{at}": held for at, held in self.optimiser.state_dict()["state"].items()}
        average = self.average.state_dict() if self.average is not None else {}
        return {"module": self.module.state_dict(), "average": average, "best": self.best, **moments}

    def restore(self, groups: Groups) -> None:
        self.module.load_state_dict(groups["module"])
        if self.average is not None:
            self.average.load_state_dict(groups["average"])
        self.best = groups.get("best", {})
        for at, parameter in enumerate(self.parameters):
            # The fused optimiser reads moments in the parameter's memory order.
            self.optimiser.state[parameter] = {
                name: tensor.to(parameter.device)
                if name == "step"
                else torch.empty_like(parameter).copy_(tensor)
                for name, tensor in groups.get(f"moments{at}", {}).items()
            }


def _trainable(module: nn.Module) -> list[Tensor]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]
