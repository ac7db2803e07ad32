"""The watch file. Its secrets stay inside SecretStr, and no message repeats them."""

import hashlib
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import tzinfo
from glob import escape
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator, Field, SecretStr, ValidationInfo, field_validator

from rainahead.alerts.areas import read_area
from rainahead.alerts.rule import Name, Rule, Severity, Span, any_case
from rainahead.api.config import read_toml
from rainahead.api.rules import (
    CHANNELS,
    ForecastTable,
    beside,
    forecast_table,
    model_beside,
    rules_of,
    table,
    tables,
    told_as,
)
from rainahead.inputs.options import InputOptions
from rainahead.runtime.errors import RainaheadError, import_extra
from rainahead.runtime.options import Options
from rainahead.runtime.outputs import PathLike
from rainahead.sources.options import MrmsOptions

_TABLES = ("source", "forecast", "alert", "messages", "smtp", "serve")
_ADDRESS = re.compile(r"[^\s@<>,;]+@[^\s@<>,;]+")


def _from_environment(text: Any, option: str) -> str:
    """With each ${NAME} filled in, so that the file itself need hold no secret."""
    if not isinstance(text, str):
        raise RainaheadError(f"{option} must be text, in quotes.")
    try:
        return re.sub(r"\$\{(\w+)\}", lambda name: os.environ[name[1]], text)
    except KeyError as error:
        raise RainaheadError(f"{option} needs the environment variable {error.args[0]}. Set it.") from None


def _secret(text: Any, about: ValidationInfo) -> str:
    return _from_environment(text, str(about.field_name))


Secret = Annotated[SecretStr, BeforeValidator(_secret)]


class Messages(Options):
    sender: str = "rainahead"
    severity: Severity = "moderate"
    timezone: str = "UTC"

    @field_validator("sender")
    @classmethod
    def _suits_cap(cls, sender: str) -> str:
        if not re.fullmatch(r"[^\s,<&]+", sender) or not sender.isprintable():
            raise ValueError("CAP allows no spaces, commas, < or &. Write it like alerts@example.org")
        return sender

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, name: str) -> str:
        zones = ["UTC"] if name == "UTC" else available_timezones()
        if known := [zone for zone in zones if zone.lower() == name.strip().lower()]:
            return known[0]
        raise ValueError("give a zone like Europe/Zurich or UTC")

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone)


class Smtp(Options):
    host: str = "localhost"
    port: int | None = Field(None, ge=1, le=65535)
    security: Annotated[Literal["starttls", "tls", "none"], BeforeValidator(any_case)] | None = None
    user: Secret | None = None
    password: Secret | None = None
    sender: Name | None = Field(None, alias="from")


class Serving(Options):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    token: Secret | None = None


class SourceTable(Options):
    name: Name
    files: tuple[str, ...]
    fetch: Annotated[Literal["mrms"], BeforeValidator(any_case)] | None = None
    every: Span = None
    """The spacing of the frames to fetch."""
    max_age: Span = None
    model: str | None = None
    lead: Span = None
    reading: InputOptions


@dataclass(frozen=True)
class Channel:
    key: str
    """Like `Old town/webhook/1`. It stands for the target in logs and in the state."""
    kind: str
    target: tuple[SecretStr, ...]
    """One address, or the words of a command."""


@dataclass(frozen=True)
class Config:
    folder: Path
    sources: tuple[SourceTable, ...]
    forecast: ForecastTable
    rules: tuple[Rule, ...]
    channels: Mapping[str, tuple[Channel, ...]]
    """By the name of the rule."""
    messages: Messages
    smtp: Smtp
    serving: Serving

    @property
    def fingerprint(self) -> str:
        """Of all that decides which forecasts and alerts an archive gives."""
        return hashlib.sha256(repr((self.sources, self.forecast, self.rules)).encode()).hexdigest()


def read_watch_file(path: PathLike) -> Config:
    document = read_toml(path)
    with told_as(path):
        return parse_config(document, Path(path).expanduser().absolute().parent)


def parse_config(document: Mapping[str, Any], folder: Path) -> Config:
    if unknown := [name for name in document if name not in _TABLES]:
        raise RainaheadError(f"{unknown[0]!r} is none of the tables, which are: {', '.join(_TABLES)}.")
    forecast, rules = forecast_table(document, folder), rules_of(document, folder)
    sources: list[SourceTable] = []
    for number, given in enumerate(tables(document, "source"), 1):
        with told_as(f"[[source]] number {number}"):
            sources.append(_source(given, folder, forecast.output, [slug(other.name) for other in sources]))
    if not sources:
        raise RainaheadError('It names no data. Add [[source]], and below it files = "incoming/*.nc".')
    channels = {}
    for rule, given in zip(rules, tables(document, "alert"), strict=True):
        with told_as(f"Alert {rule.name}"):
            channels[rule.name] = _channels(rule.name, given)
            _check_rule(rule, sources)
    settings: list[Any] = []
    for name, kind in (("messages", Messages), ("smtp", Smtp), ("serve", Serving)):
        with told_as(f"[{name}]"):
            settings.append(kind.parse(**table(document, name)))
    return Config(folder, tuple(sources), forecast, tuple(rules), channels, *settings)


def slug(name: str) -> str:
    """Fit for a file name or an address."""
    return re.sub(r"[\W_]+", "-", name.casefold()).strip("-")[:40] or "source"


def _source(given: Mapping[str, Any], folder: Path, output: Path, taken: list[str]) -> SourceTable:
    own = {key: value for key, value in given.items() if key in SourceTable.model_fields and key != "reading"}
    reading = {key: value for key, value in given.items() if key not in own}
    if ("files" in own) == ("fetch" in own):
        raise RainaheadError('Give either files, like "incoming/*.nc", or fetch = "mrms".')
    for key in {"weather", "target"} & set(reading):
        reading[key] = _patterns(reading[key], folder)
    if "name" not in own:
        plain = [
            part
            for part in Path(str(_texts(own.get("files") or own["fetch"], "files")[0])).parts
            if not re.search(r"[*?[]", part)
        ]
        own["name"] = slug(Path(plain[-1]).stem if plain else "source")
        own["name"] += f"-{len(taken) + 1}" * (own["name"] in taken)
    if (name := slug(str(own["name"]))) in taken:
        raise RainaheadError(f"The name {own['name']!r} is taken. Give each source its own.")
    own["files"] = [str(output / "downloads" / name)] if "fetch" in own else _patterns(own["files"], folder)
    source = SourceTable.parse(**own, reading=InputOptions.parse(**reading))
    if source.fetch:
        import_extra("eccodes", extra="grib", purpose="Reading MRMS")
        MrmsOptions.parse(newest=1, every=source.every)
    elif source.every is not None:
        raise RainaheadError("every thins out what is fetched. Leave it out for files.")
    return source.model_copy(update={"model": model_beside(folder, source.model)})


def _patterns(given: Any, folder: Path) -> list[str]:
    return [
        str(beside(Path(escape(str(folder))) if re.search(r"[*?]", text) else folder, text))
        for text in _texts(given, "files")
    ]


def _texts(given: Any, option: str) -> list[str]:
    texts = given if isinstance(given, list) else [given]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise RainaheadError(f"{option} takes a text in quotes, or a list of them, and none may be empty.")
    return [text.strip() for text in texts]


def _check_rule(rule: Rule, sources: list[SourceTable]) -> None:
    if rule.area:
        read_area(rule.area)
    if rule.source and slug(rule.source) not in [slug(source.name) for source in sources]:
        names = ", ".join(source.name for source in sources)
        raise RainaheadError(f"There is no source {rule.source!r}. The sources are: {names}.")


def _channels(name: str, given: Mapping[str, Any]) -> tuple[Channel, ...]:
    found = []
    for kind in CHANNELS:
        targets = _targets(kind, given[kind]) if kind in given else []
        for number, words in enumerate(targets, 1):
            found.append(Channel(f"{name}/{kind}/{number}", kind, tuple(map(SecretStr, words))))
    return tuple(found)


def _words(command: str) -> list[str]:
    """Quotes group words everywhere. Where paths hold backslashes, a backslash escapes nothing."""
    return shlex.split(command.replace("\\", "\\\\") if os.sep == "\\" else command)


def _targets(kind: str, given: Any) -> list[list[str]]:
    texts = _texts(given, kind)
    try:
        if kind == "command":
            # A variable's value stays one word, whatever it holds.
            words = texts if isinstance(given, list) else _words(given)
            return [[_from_environment(word, kind) for word in words]]
        texts = [_from_environment(text, kind).strip() for text in texts]
        if kind == "email":
            texts = [
                address.strip() for text in texts for address in re.split("[,;]", text) if address.strip()
            ]
        if texts and all(map(_ADDRESS.fullmatch if kind == "email" else _is_web_address, texts)):
            return [[text] for text in texts]
    except ValueError:
        pass
    forms = {"email": "addresses like duty@example.org", "webhook": "an address that starts with https://"}
    raise RainaheadError(
        f"{kind} takes {forms.get(kind, 'a program and its arguments, with quotes in pairs')}."
    )


def _is_web_address(text: str) -> bool:
    import_extra("httpx", extra="live", purpose="A webhook")
    parts = urlsplit(text)
    return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
