"""Turns evidence and silence into messages. A message and the memory of it are committed as one."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from rainahead.alerts.episodes import Outage, Storm, advance, advance_outage
from rainahead.alerts.evidence import Evidence
from rainahead.alerts.target import Target
from rainahead.live.config import Channel, Config
from rainahead.live.feed import Feed
from rainahead.live.messages import Message, Wording
from rainahead.live.source import Source
from rainahead.live.state import State, instant, seconds

log = logging.getLogger(__name__)
Statement = tuple[Any, ...]
_STORM, _OUTAGE = TypeAdapter(Storm), TypeAdapter(Outage)
_MOST_REFERENCES = 20


class Alerter:
    def __init__(self, state: State, config: Config, *, is_exercise: bool) -> None:
        self.state, self.config, self.is_exercise = state, config, is_exercise
        self.wording = Wording(config.messages, "Exercise" if is_exercise else "Actual")

    def storm(self, name: str) -> Storm:
        return _STORM.validate_python(self.state.recall(f"storm/{name}") or {})

    def outage(self, key: str) -> Outage:
        return _OUTAGE.validate_python(self.state.recall(f"outage/{key}") or {})

    def judge(
        self,
        feed: Feed,
        found: Sequence[tuple[Target, Evidence]],
        *,
        issued: pd.Timestamp,
        now: pd.Timestamp,
        also: Statement,
    ) -> None:
        statements, messages = [also], []
        for target, evidence in found:
            name = target.rule.name
            if (storm := self.storm(name)).judged is not None and issued <= storm.judged:
                continue
            # Old data may still warn, but it cannot show that all is quiet.
            trusted = evidence if now - issued <= feed.max_age else replace(evidence, seen=0.0)
            storm, change = advance(
                target.rule, storm, trusted, issued=issued, lead=feed.lead, max_age=feed.max_age
            )
            statements.append(self.state.remembering(f"storm/{name}", _STORM.dump_python(storm, mode="json")))
            told = {
                "issued": seconds(issued),
                "probability": evidence.probability,
                "tells": trusted.tells(target.rule),
            }
            statements.append(self.state.remembering(f"evidence/{name}", told))
            if change:
                message = self.wording.rain(
                    target,
                    evidence,
                    change,
                    issued=issued,
                    step=feed.step,
                    lead=feed.lead,
                    expires=storm.expires,
                    now=now,
                )
                statements += self._queue(f"storm/{name}", message, self.config.channels[name], now)
                messages.append(message)
        self.state.commit(*statements)
        for message in messages:
            log.warning("%s", message.headline)

    def check_silence(self, sources: Sequence[Source], feeds: Sequence[Feed], now: pd.Timestamp) -> None:
        """Of each source, and of each rule that gets no usable forecast although data comes."""
        placed = {name: feed for feed in feeds for name in feed.targets}
        for feed in feeds:
            feed.check_newest_frames()
        for source in sources:
            key = f"source/{source.name}"
            newest = source.newest_seen or self.state.cursor(source.name)
            concerned = [
                name for name in self.config.channels if name not in placed or source in placed[name].sources
            ]
            is_out = now - (newest or self._first_seen(key, now)) > source.max_age
            self._advance(key, source.table.name, is_out, concerned, what="data", since=newest, now=now)
        for name in self.config.channels:
            own = placed[name].sources if name in placed else sources
            stops = [self.outage(f"source/{source.name}") for source in own]
            if all(stop.raised and not stop.well_since for stop in stops):
                continue
            key, judged = f"rule/{name}", self.storm(name).judged
            # After a stop, the model first needs some history again.
            starts = [self._first_seen(key, now), *(stop.well_since or stop.ended for stop in stops)]
            last = judged if self.outage(key).raised else max(filter(None, (judged, *starts)))
            max_age = placed[name].max_age if name in placed else max(source.max_age for source in own)
            self._advance(
                key,
                name,
                last is None or now - last > max_age,
                [name],
                what="forecast",
                since=judged,
                now=now,
            )

    def _advance(self, key: str, name: str, is_out: bool, rules: Sequence[str], **words: Any) -> None:
        before = self.outage(key)
        outage, change = advance_outage(before, is_out, now=words["now"].floor("s"))
        if outage == before:
            return
        statements: list[Statement] = [
            self.state.remembering(f"outage/{key}", _OUTAGE.dump_python(outage, mode="json"))
        ]
        message = change and self.wording.outage(key, name, change, **words)
        if message:
            channels = {(own.kind, own.target): own for rule in rules for own in self.config.channels[rule]}
            statements += self._queue(f"outage/{key}", message, channels.values(), words["now"])
        self.state.commit(*statements)
        if message:
            log.warning("%s", message.headline)

    def _queue(
        self, key: str, message: Message, channels: Iterable[Channel], now: pd.Timestamp
    ) -> Iterator[Statement]:
        earlier = [] if message.type == "alert" else self.state.recall(f"references/{key}") or []
        message.references = earlier
        chain = [*earlier[:1], *earlier[1:][2 - _MOST_REFERENCES :], message.reference]
        yield self.state.remembering(f"references/{key}", chain)
        yield (
            "INSERT INTO messages (identifier, sent, body) VALUES (?, ?, ?)",
            message.identifier,
            seconds(now),
            message.model_dump_json(),
        )
        if self.is_exercise:
            return
        for channel in channels:
            yield (
                "INSERT INTO deliveries SELECT number, ?, 'waiting' FROM messages WHERE identifier = ?",
                channel.key,
                message.identifier,
            )

    def _first_seen(self, key: str, now: pd.Timestamp) -> pd.Timestamp:
        if (first := self.state.recall(f"first/{key}")) is None:
            self.state.commit(self.state.remembering(f"first/{key}", first := seconds(now)))
        return instant(first)
