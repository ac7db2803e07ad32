"""All that a fitted model holds besides its weights."""

import numpy as np

from rainahead.data.scaling import Scale
from rainahead.models.grid.lagrangian.network import Shape
from rainahead.runtime.options import Options


class State(Options):
    shape: Shape = Shape()
    scales: dict[str, Scale] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Of the predictors besides rain."""
    uses_clock: bool = False

    def scaled(self, predictor: str, values: np.ndarray) -> np.ndarray:
        """Centred, so that 0 can stand in for what was not seen."""
        scale = self.scales[predictor]
        return scale.apply(values) - np.float32(scale.usual)
