"""What every model is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import xarray as xr

from rainahead.data.needs import Needs
from rainahead.data.observations import Observations
from rainahead.data.request import Request
from rainahead.data.windows import Windows, has_gauge
from rainahead.models.manifest import MODEL, Provenance, write_manifest
from rainahead.models.settings import Settings
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike, check_folder, whole_files


class Model(ABC):
    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]] = Settings
    is_learned: ClassVar[bool] = True
    needs: Needs
    provenance = Provenance()

    @classmethod
    @abstractmethod
    def fit(cls, train: Sequence[Observations], validation: Sequence[Observations], settings: Any) -> Self:
        """Learn from `train`; stop early and calibrate on `validation`, which may be empty.

        Take cases from `list_cases`: a part also holds stamps that are only history.
        `settings` is of this model's `settings_type`.
        """

    @abstractmethod
    def predict(self, windows: Windows, request: Request) -> xr.Dataset:
        """Forecast every case at once, in the form that `data.forecast.predictions` gives."""

    def predict_in_parts(self, windows: Windows, request: Request) -> Iterator[xr.Dataset]:
        """The same in consecutive parts along `lead`. A model that can, gives them as it goes."""
        yield self.predict(windows, request)

    @abstractmethod
    def write_state(self, folder: Path) -> dict[str, Any]:
        """Write any weights into `folder`, never as a pickle. Return the rest, for model.json."""

    @classmethod
    @abstractmethod
    def read_state(cls, folder: Path, state: dict[str, Any], needs: Needs) -> Self:
        """The reverse of `write_state`."""

    def check_gauge(self, record: Observations) -> None:
        """Refuse a record whose rain is a target only, if this model learned to lean on it."""
        if self.is_learned and "rain" in self.needs.variables and not has_gauge(record):
            raise RainaheadError(f"This {self.name} model needs the gauge. Train one with no_gauge.")

    def save(self, folder: PathLike) -> None:
        """Write model.json and the weights into `folder`. Anything else in it stays."""
        check_folder(folder, MODEL)
        with whole_files(folder, MODEL) as staging:
            state = self.write_state(staging)
            write_manifest(staging, name=self.name, needs=self.needs, state=state, provenance=self.provenance)


class FixedModel(Model):
    """A model with nothing to learn or to store."""

    is_learned = False

    @classmethod
    def fit(cls, train: Sequence[Observations], validation: Sequence[Observations], settings: Any) -> Self:
        return cls()

    def write_state(self, folder: Path) -> dict[str, Any]:
        return {}

    @classmethod
    def read_state(cls, folder: Path, state: dict[str, Any], needs: Needs) -> Self:
        return cls()
