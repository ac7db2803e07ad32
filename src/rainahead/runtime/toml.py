"""TOML files of settings, with mistakes worded for users."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike


def read_toml(path: PathLike) -> dict[str, Any]:
    """The file's tables, with keys spelled like Python options whatever their case or dashes."""
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
        return _respell(tomllib.loads(text), path)
    except OSError as error:
        raise RainaheadError(f"Cannot open {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise RainaheadError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        hint = " It holds a no-break space: retype that as a plain one." if "\xa0" in text else ""
        raise RainaheadError(f"{path} is not valid TOML: {error}.{hint}") from error


def _respell(value: Any, path: PathLike) -> Any:
    if isinstance(value, list):
        return [_respell(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    respelled = {key.strip().lower().replace("-", "_"): _respell(item, path) for key, item in value.items()}
    if len(respelled) < len(value):
        raise RainaheadError(
            f"{path} gives one of these options twice, in different spellings: {', '.join(value)}."
        )
    return respelled


@contextmanager
def told_as(where: object) -> Iterator[None]:
    """Say where in the file a mistake is."""
    try:
        yield
    except RainaheadError as error:
        raise RainaheadError(f"{where}: {error}") from None


def tables(document: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    """Those under [name] or [[name]]."""
    found = document.get(name, [])
    found = found if isinstance(found, list) else [found]
    if not all(isinstance(table, dict) for table in found):
        raise RainaheadError(f"{name} must be a table, with its options on the lines below [{name}].")
    return found


def table(document: Mapping[str, Any], name: str) -> dict[str, Any]:
    if len(found := tables(document, name)) > 1:
        raise RainaheadError(f"There is room for one [{name}] table, not {len(found)}.")
    return found[0] if found else {}


def texts(given: Any, option: str) -> list[str]:
    """One text or a list of them."""
    listed = given if isinstance(given, list) else [given]
    if not listed or not all(isinstance(text, str) and text.strip() for text in listed):
        raise RainaheadError(f"{option} takes a text in quotes, or a list of them, and none may be empty.")
    return [text.strip() for text in listed]
