"""The marks on files that Rainahead wrote itself."""

from collections.abc import Mapping
from typing import Any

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
