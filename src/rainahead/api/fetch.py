"""`rainahead.fetch`"""

from importlib import import_module
from pathlib import Path
from typing import Any

from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike
from rainahead.runtime.toml import read_toml
from rainahead.sources.options import Era5Options, FetchOptions, MrmsOptions, NglOptions

_OPTIONS: dict[str, type[FetchOptions]] = {"era5": Era5Options, "mrms": MrmsOptions, "ngl": NglOptions}
# Giving one of a pair sets aside the other in the config.
_ALTERNATIVES = ({"area", "bbox"}, {"start", "newest"})


def fetch(archive: str, output: PathLike, *, config: PathLike | None = None, **options: Any) -> list[Path]:
    """Download from `era5`, `mrms` or `ngl` into the folder `output`, skipping what is there already.

    Gives the files that hold what was asked for, old and new, in order. The options are those of the
    command; the [fetch] table of `config` supplies any that are left out.
    """
    name, folder = str(archive).strip().lower(), Path(output).expanduser()
    if name not in _OPTIONS:
        raise RainaheadError(f"There is no archive {archive!r}. Choose from: {', '.join(_OPTIONS)}.")
    if folder.exists() and not folder.is_dir():
        raise RainaheadError(f"{output} is a file. Name a folder for the downloads.")
    given = {option: value for option, value in options.items() if value is not None}
    parsed = _OPTIONS[name].parse(**({} if config is None else _from_config(config, set(given))) | given)
    way = parsed.via if isinstance(parsed, Era5Options) else name
    return getattr(import_module(f"rainahead.sources.{way}"), f"fetch_{way}")(folder, parsed)


def _from_config(path: PathLike, given: set[str]) -> dict[str, Any]:
    if not isinstance(table := read_toml(path).get("fetch"), dict):
        raise RainaheadError(f"{path} has no [fetch] table. Add one, with the options of the command.")
    set_aside = {option for pair in _ALTERNATIVES if pair & given for option in pair}
    return {option: value for option, value in table.items() if option not in set_aside}
