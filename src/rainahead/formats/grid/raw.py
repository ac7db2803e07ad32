"""Variables and attributes as NetCDF, Zarr and xarray all hold them, before any decoding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr


@dataclass(frozen=True, eq=False)
class RawVariable:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    attrs: dict[str, Any]
    take: Callable[[Any], np.ndarray]
    """Indexes the variable. It must pickle."""

    def text(self, name: str) -> str:
        return str(self.attrs.get(name, "")).strip()

    def values(self) -> np.ndarray:
        return np.asarray(self.take(...))


@dataclass(frozen=True)
class RawDataset:
    label: str
    format: str
    variables: dict[str, RawVariable]
    attrs: dict[str, Any]
    in_memory: bool = False


def raw_dataset(dataset: xr.Dataset, *, label: str, format: str) -> RawDataset:
    variables = {}
    for name, variable in dataset.variables.items():
        moved = {key: variable.encoding.get(key) for key in ("bounds", "grid_mapping")}
        attrs = {key: value for key, value in moved.items() if value} | variable.attrs
        dims = tuple(map(str, variable.dims))
        dtype = variable.dtype if isinstance(variable.dtype, np.dtype) else np.dtype(object)
        variables[str(name)] = RawVariable(dims, variable.shape, dtype, attrs, partial(_take, variable))
    coordinates = " ".join([*map(str, dataset.coords), str(dataset.attrs.get("coordinates", ""))])
    in_memory = all(variable._in_memory for variable in dataset.variables.values())
    return RawDataset(label, format, variables, dataset.attrs | {"coordinates": coordinates}, in_memory)


def _take(variable: xr.Variable, key: Any) -> np.ndarray:
    return variable[key].values
