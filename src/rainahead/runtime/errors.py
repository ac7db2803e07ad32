"""The one error that users meet."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

_WHOLE_COMMAND = r"rainahead [a-z]+ [^.`]*"
_FLAG = (
    r"""(?<![^\s(])--(?P<name>[a-z][a-z-]*)(?: (?:(?P<key>\w+)=)?(?P<value>"[^"]*"|(?<==)[^\s,]*[^\s,.]))?"""
)
_COMMAND_OR_FLAG = re.compile(f"{_WHOLE_COMMAND}|{_FLAG}")
_KEYWORDS = {"from": "start_from", "no-gauge": "no_gauge"}
_SWITCHES = ("dayfirst", "running-totals", "station-per-file")
_is_command = False


class RainaheadError(Exception):
    """Something the user can put right. The message names the file, the cause and the remedy.

    A message is written with the command's flags. Outside the command, it shows the keywords instead.

    Examples:
        >>> print(RainaheadError("Give --time-pattern."))
        Give `time_pattern`.
    """

    def __str__(self) -> str:
        return for_user(super().__str__())


def for_user(text: str) -> str:
    """The text as it is in the command, and in Python with each flag as its keyword."""
    return text if _is_command else _COMMAND_OR_FLAG.sub(_as_keyword, text)


def some_names(names: Sequence[object], most: int = 5) -> str:
    """For a message or a note: the first few, and how many more there are."""
    first = ", ".join(map(str, names[:most]))
    return first if len(names) <= most else f"{first} and {len(names) - most:,} more"


def flag_of(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


@contextmanager
def naming_flags() -> Iterator[None]:
    """While the command runs, in any of its threads, messages keep their flags."""
    global _is_command
    earlier, _is_command = _is_command, True
    try:
        yield
    finally:
        _is_command = earlier


def _as_keyword(match: re.Match[str]) -> str:
    name = match["name"]
    if name is None:
        return match[0]
    keyword = _KEYWORDS.get(name, name).replace("-", "_")
    if name.startswith("no-") and name not in _KEYWORDS:
        return f"`{keyword.removeprefix('no_')}=False`"
    if match["value"] is None:
        return f"`{keyword}=True`" if name in _SWITCHES else f"`{keyword}`"
    value = '"' + match["value"].strip('"') + '"'
    return f'`{keyword}={{"{match["key"]}": {value}}}`' if match["key"] else f"`{keyword}={value}`"


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise RainaheadError(
            f'{purpose} needs {module}. In your clone of Rainahead, run: pip install ".[{extra}]"'
        ) from error
