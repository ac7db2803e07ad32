"""How much of a run is done, and what follows from that: the learning rate and when to validate."""

import math
from dataclasses import dataclass

from rainahead.runtime.errors import RainaheadError
from rainahead.training.settings import LoopSettings

DEFAULT_MINUTES = 5.0
_DEFAULT_VALIDATIONS = 20
_WARM_UP = 0.04
_LEAST_RATE = 0.02


@dataclass(frozen=True)
class Budget:
    steps: int | None
    seconds: float | None
    validations: int

    @classmethod
    def of(cls, settings: LoopSettings, steps_per_epoch: int | None) -> "Budget":
        settings = settings.with_default_budget(minutes=DEFAULT_MINUTES)
        if settings.epochs and not steps_per_epoch:
            raise RainaheadError("This model has no epochs. Give minutes or steps.")
        limits = [settings.steps, (settings.epochs or 0) * (steps_per_epoch or 0)]
        return cls(
            steps=min(filter(None, limits), default=None),
            seconds=settings.minutes and 60 * settings.minutes,
            validations=settings.validations or settings.epochs or _DEFAULT_VALIDATIONS,
        )

    def share_done(self, step: int, seconds: float) -> float:
        """From 0 to 1. A cap on time counts only in its second half, so a run well inside it repeats."""
        by_time = seconds / self.seconds if self.seconds else 0.0
        return min(1.0, max(step / self.steps, 2 * by_time - 1) if self.steps else by_time)

    def validations_due(self, share: float) -> int:
        return math.floor(share * self.validations + 1e-9)


def rate_factor(share: float, schedule: str) -> float:
    """A short linear warm-up, then half a cosine."""
    if schedule == "constant":
        return 1.0
    return max(_LEAST_RATE, min(share / _WARM_UP, (1 + math.cos(math.pi * share)) / 2))
