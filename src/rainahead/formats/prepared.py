"""The marks on files that Rainahead wrote itself."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from rainahead.data.windows import BORROWED_RAIN, has_gauge, without_gauge
from rainahead.runtime.errors import RainaheadError

VERSION_KEY = "rainahead_observations_version"
VERSION = 1


def check_version(attrs: Mapping[Any, Any]) -> None:
    if str(version := attrs.get(VERSION_KEY, VERSION)) not in map(str, range(1, VERSION + 1)):
        raise RainaheadError(
            f"it was prepared in format {version}, and this release reads up to {VERSION}. Upgrade Rainahead."
        )


def is_forecast(attrs: Mapping[Any, Any]) -> bool:
    is_ours = str(attrs.get("source")) == "Rainahead" or str(attrs.get("title")) == "Rain forecast"
    return is_ours and VERSION_KEY not in attrs


def as_stored(record: xr.Dataset) -> xr.Dataset:
    """Files keep the mark of borrowed rain as an attribute."""
    return record if has_gauge(record) else record.drop_vars(BORROWED_RAIN).assign_attrs({BORROWED_RAIN: 1})


def from_stored(record: xr.Dataset) -> xr.Dataset:
    """The reverse of `as_stored`. As a coordinate, the mark outlasts arithmetic on the record."""
    if not record.attrs.get(BORROWED_RAIN):
        return record
    marked = without_gauge(record).copy()
    del marked.attrs[BORROWED_RAIN]
    return marked
