"""A user's own Model classes: imported when the user names one, and never because a file does."""

import re
import sys
from collections.abc import Iterator
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rainahead.models.interface import Model
from rainahead.models.manifest import address_of
from rainahead.runtime.errors import RainaheadError

OWN_MODEL = re.compile(r"(?P<module>[\w.]+|.+?\.py):(?P<name>[^\W\d][\w.]*)(?:@(?P<folder>.+))?")
"""module:Class or path/to/file.py:Class, and with @FOLDER one that was trained."""


def import_class(module: str, name: str) -> type[Model]:
    """Runs that module, so give it only what the user wrote. Errors in it keep their traceback."""
    found: Any = import_module(_importable(module))
    for part in name.split("."):
        if (found := getattr(found, part, None)) is None:
            raise RainaheadError(f"{module} has no class {name}. Check its spelling.")
    return checked_class(found)


def checked_class(kind: Any) -> type[Model]:
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise RainaheadError(
            f"{getattr(kind, '__name__', type(kind).__name__)} is no Model class. Derive one from "
            "rainahead.Model, or for a PyTorch module from rainahead.TorchModel."
        )
    if lacking := sorted(kind.__abstractmethods__):
        raise RainaheadError(f"{kind.__name__} is not complete. Give it the methods: {', '.join(lacking)}.")
    return kind


def loaded_class(address: str) -> type[Model] | None:
    """The class of this address, if the program has defined it already. Nothing is imported."""
    classes = list(_subclasses(Model))[::-1]  # a notebook's cell may have run again
    found = [kind for kind in classes if address_of(kind) == address]
    if not found and address.startswith("__main__:"):  # it may have moved from a notebook into a file
        found = [kind for kind in classes if address == f"__main__:{kind.__qualname__}"]
    return found[0] if found else None


def _subclasses(kind: Any) -> Iterator[type[Model]]:
    for child in kind.__subclasses__():
        yield child
        yield from _subclasses(child)


def _importable(module: str) -> str:
    """The name to import. The command, unlike Python itself, does not look in the working folder."""
    if module.endswith(".py"):
        file = Path(module).expanduser().resolve()
        if not file.is_file():
            raise RainaheadError(f"{module} does not exist. Check the path.")
        folder, module = file.parent, file.stem
    else:
        folder = Path.cwd()
    top = module.partition(".")[0]
    file = folder / f"{top}.py"
    if top and (file.is_file() or (folder / top).is_dir()) and str(folder) not in sys.path:
        sys.path.insert(0, str(folder))  # and stays, for its own imports and for workers
    invalidate_caches()
    if not (spec := top and find_spec(top)):
        raise RainaheadError(f"There is no {top}.py in {folder}, and no such package. Check the name.")
    if file.is_file() and Path(spec.origin or "").resolve() != file.resolve():
        raise RainaheadError(f"Another module is called {top} already. Give {file.name} another name.")
    return module
