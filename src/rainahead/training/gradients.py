"""From named losses to one gradient."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from rainahead.training.settings import Combine

_TINY = 1e-12


class Gradient:
    """The parameters' gradients as views of one vector, so that any work on them is one operation."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.vector = parameters[0].new_zeros(sum(parameter.numel() for parameter in parameters))
        offset = 0
        for parameter in parameters:
            parameter.grad = self.vector.as_strided(parameter.shape, parameter.stride(), offset)
            offset += parameter.numel()

    def compute(self, losses: Mapping[str, Tensor], weights: Mapping[str, float], combine: Combine) -> Tensor:
        """Fill in the gradient. Gives the weighted sum of the losses as they were, for the curves."""
        terms = [loss * weights[name] if name in weights else loss for name, loss in losses.items()]
        total = sum(terms[1:], terms[0])
        if combine == "surgery" and len(terms) > 1:
            self.vector.copy_(without_conflicts([self._of(term, keep=True).clone() for term in terms]))
        elif combine == "normalised" and len(terms) > 1:
            units = [
                loss * (weights.get(name, 1.0) / loss.detach().abs().clamp(min=_TINY))
                for name, loss in losses.items()
            ]
            self._of(sum(units[1:], units[0]))
        else:
            self._of(total)
        return total.detach()

    def limit(self, norm: float) -> None:
        """Shorten the gradient to `norm`, unless that is 0. One that is not finite becomes zero."""
        if norm:
            self.vector.mul_((norm / torch.linalg.vector_norm(self.vector)).clamp_(max=1))
        self.vector.nan_to_num_(0, 0, 0)

    def _of(self, loss: Tensor, *, keep: bool = False) -> Tensor:
        self.vector.zero_()
        loss.backward(retain_graph=keep)
        return self.vector


def without_conflicts(gradients: Sequence[Tensor]) -> Tensor:
    """Gradient surgery (Yu et al. 2020): the sum, after each loses the parts that oppose the others."""
    total = torch.zeros_like(gradients[0])
    for own in gradients:
        for other in [gradient for gradient in gradients if gradient is not own]:
            own = own - (own @ other).clamp(max=0) / (other @ other).clamp(min=_TINY**2) * other
        total += own
    return total
