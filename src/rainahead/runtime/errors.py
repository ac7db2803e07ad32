"""The one error that users meet."""

from importlib import import_module
from types import ModuleType


class RainaheadError(Exception):
    """Something the user can put right. The message names the file, the cause and the remedy."""


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise RainaheadError(
            f'{purpose} needs {module}. In your clone of Rainahead, run: pip install ".[{extra}]"'
        ) from error
