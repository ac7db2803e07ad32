"""The latest rain goes on."""

import numpy as np
import xarray as xr

from rainahead.data.forecast import deterministic
from rainahead.data.needs import Needs
from rainahead.data.request import Request
from rainahead.data.windows import Windows
from rainahead.models.interface import FixedModel


class Persistence(FixedModel):
    name = "persistence"
    needs = Needs(kind="both", history=2, least_history=1)

    def predict(self, windows: Windows, request: Request) -> xr.Dataset:
        newest = np.where(windows.frames_present(self.needs)[:, -1], -1, -2)
        latest = windows.values["rain"][np.arange(len(windows)), newest]
        return deterministic(np.repeat(latest[:, None], request.steps, axis=1), request)
