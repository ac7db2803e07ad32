"""Rain forecasts for the next minutes to hours."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rainahead.runtime.errors import RainaheadError

if TYPE_CHECKING:
    from rainahead.api.demo import demo
    from rainahead.api.explore import explore
    from rainahead.api.fetch import fetch
    from rainahead.api.forecast import forecast
    from rainahead.api.inspect import inspect
    from rainahead.api.load import load
    from rainahead.api.ppp import ppp
    from rainahead.api.prepare import prepare
    from rainahead.api.read import read
    from rainahead.api.train import train
    from rainahead.api.verify import verify
    from rainahead.api.write import write
    from rainahead.live.serve import serve
    from rainahead.live.watch import watch

__all__ = [
    "RainaheadError",
    "demo",
    "explore",
    "fetch",
    "forecast",
    "inspect",
    "load",
    "ppp",
    "prepare",
    "read",
    "serve",
    "train",
    "verify",
    "watch",
    "write",
]


def __getattr__(name: str) -> Any:
    # Verbs load on first use, so that importing the package loads no heavy library.
    if name in __all__:
        layer = "live" if name in ("watch", "serve") else "api"
        return getattr(import_module(f"rainahead.{layer}.{name}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("rainahead")
    raise AttributeError(f"module 'rainahead' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
