"""Training settings in a TOML file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike

_BUDGETS = {"minutes", "steps", "epochs"}


def read_toml(path: PathLike) -> dict[str, Any]:
    """The file's tables, with keys spelled like Python options whatever their case or dashes."""
    try:
        return _respell(tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig")), path)
    except OSError as error:
        raise RainaheadError(f"Cannot open {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise RainaheadError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise RainaheadError(f"{path} is not valid TOML: {error}.") from error


def read_config(path: PathLike, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options for `train`. A budget in `given` replaces the file's; its [fetch] table is not ours."""
    dropped = {"fetch"} | (_BUDGETS if _BUDGETS & set(given) else set())
    if not (document := read_toml(path)):
        raise RainaheadError(f"{path} holds no settings. Check that it was saved, or leave config out.")
    options = {name: value for name, value in document.items() if name not in dropped}
    if "from" in options and "start_from" not in options:  # as the command spells it
        options["start_from"] = options.pop("from")
    return options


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
