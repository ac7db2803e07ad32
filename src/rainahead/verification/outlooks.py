"""Which variable of a model's predictions plays which role in scoring."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from rainahead.products.members import chance_of, mean_of
from rainahead.scores.sums import Outlook

# Each role's own suffix, then those that stand in for it.
_STAND_INS = {
    "best": ("", "_mean", "_members"),
    "mean": ("_mean", "_members", ""),
    "probability": ("_probability", "_members", "", "_mean"),
    "members": ("_members", "", "_mean"),
}


@dataclass(frozen=True)
class Outlooks:
    """One model's forecasts of one quantity. Fields are (case, lead, y, x) or (case, lead)."""

    variables: dict[str, str]
    best: np.ndarray
    mean: np.ndarray
    probability: np.ndarray | None
    members: np.ndarray | None

    def at(self, cases: slice, lead: int) -> Outlook:
        best = self.best[cases, lead]
        return Outlook(
            best,
            best if self.mean is self.best else self.mean[cases, lead],
            None if self.probability is None else self.probability[:, cases, lead],
            None if self.members is None else self.members[:, cases, lead],
        )


def outlooks_of(predicted: xr.Dataset, quantity: str, thresholds: Sequence[float]) -> Outlooks | None:
    """None if the model gave no amount of this quantity."""
    arrays = {str(name): variable.values for name, variable in predicted.data_vars.items()}
    variables = {}
    for role, suffixes in _STAND_INS.items():
        present = [quantity + suffix for suffix in suffixes if quantity + suffix in arrays]
        if not present:
            return None
        variables[role] = present[0]
    from_members = f"{quantity}_members"
    members, probability = arrays.get(from_members), arrays.get(f"{quantity}_probability")
    if members is not None and variables["probability"] == from_members:
        probability = np.stack([chance_of(members, threshold) for threshold in thresholds])
        probability *= _for_missing(members)
    if members is not None and from_members in (variables["best"], variables["mean"]):
        arrays[from_members] = mean_of(members) * _for_missing(members)
    return Outlooks(variables, arrays[variables["best"]], arrays[variables["mean"]], probability, members)


def _for_missing(members: np.ndarray) -> np.ndarray:
    """The factor that turns a mean over all members, the missing ones as 0, into one over those present."""
    missing = np.zeros(members.shape[1:], np.int16)
    for member in members:
        missing += np.isnan(member)
    return np.float32(len(members)) / np.maximum(len(members) - missing, 1)
