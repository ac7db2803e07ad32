"""How things stand: the age of the data, the rules, and recent skill. Ages are taken when asked for."""

from datetime import datetime
from typing import Literal

import pandas as pd
from pydantic import BaseModel

from rainahead.alerts.rule import Rule
from rainahead.data.observations import notes_of
from rainahead.live.feed import Feed
from rainahead.live.skill import Skill, recent_skill
from rainahead.live.source import Source
from rainahead.live.state import instant
from rainahead.live.watcher import Watcher


class SourceStatus(BaseModel):
    name: str
    newest: str | None
    age_seconds: float | None
    max_age_seconds: float
    is_stale: bool
    unreadable_files: int


class FeedStatus(BaseModel):
    name: str
    kind: Literal["grid", "station"]
    issued: str | None
    model: str | None
    is_stale: bool
    skill: list[Skill]
    notes: list[str]
    """Of the newest forecast: what was assumed about its data, and the caveats of its model."""


class RuleStatus(BaseModel):
    name: str
    feed: str | None
    condition: str
    state: Literal["alert", "quiet", "unknown"]
    """Quiet only if a fresh forecast had the place in view."""
    probability: float | None
    fires_at: float
    since: str | None


class Status(BaseModel):
    now: str
    timezone: str
    is_exercise: bool
    is_healthy: bool
    sources: list[SourceStatus]
    feeds: list[FeedStatus]
    rules: list[RuleStatus]
    problems: list[str]


def iso(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"


def status_of(watcher: Watcher) -> Status:
    now, feeds = watcher.now(), list(watcher.feeds.values())
    sources = [_source(source, now) for source in watcher.sources]
    own = [_feed(watcher, feed, now) for feed in feeds]
    problems = [f"{task}: {problem}" for task, problem in watcher.problems.copy().items()]
    problems += [
        f"delivery to {watcher.courier.channels[key].label}: {trouble.reason}"
        for key, trouble in watcher.courier.troubles.copy().items()
    ]
    is_fresh = not any(source.is_stale for source in sources) and not any(feed.is_stale for feed in own)
    return Status(
        now=iso(now),
        timezone=watcher.config.messages.timezone,
        is_exercise=watcher.is_replay,
        is_healthy=bool(own)
        and is_fresh
        and not {"state", "writing", "alert files"} & set(watcher.problems.copy()),
        sources=sources,
        feeds=own,
        rules=[_rule(watcher, rule, feeds, now) for rule in watcher.config.rules],
        problems=problems,
    )


def _source(source: Source, now: pd.Timestamp) -> SourceStatus:
    newest = source.newest_seen
    return SourceStatus(
        name=source.table.name,
        newest=newest and iso(newest),
        age_seconds=newest and round((now - newest).total_seconds()),
        max_age_seconds=source.max_age.total_seconds(),
        is_stale=newest is None or now - newest > source.max_age,
        unreadable_files=len(source.arrivals.refused),
    )


def _feed(watcher: Watcher, feed: Feed, now: pd.Timestamp) -> FeedStatus:
    view = feed.view
    return FeedStatus(
        name=feed.name,
        kind=feed.reader.kind,
        issued=iso(view.issued) if view else None,
        model=view.forecast.attrs["model"] if view else None,
        is_stale=view is None or now - view.issued > feed.max_age,
        skill=recent_skill(watcher.state, feed, now),
        notes=notes_of(view.forecast) if view else [],
    )


def _rule(watcher: Watcher, rule: Rule, feeds: list[Feed], now: pd.Timestamp) -> RuleStatus:
    feed = next((feed for feed in feeds if rule.name in feed.targets), None)
    storm, last = watcher.alerter.storm(rule.name), watcher.state.recall(f"evidence/{rule.name}")
    is_known = bool(feed and last and last["tells"] and now - instant(last["issued"]) <= feed.max_age)
    stands = storm.stands(instant(last["issued"]) if is_known else now)
    return RuleStatus(
        name=rule.name,
        feed=feed.name if feed else None,
        condition=rule.describe(),
        state="alert" if stands else "quiet" if is_known else "unknown",
        probability=last["probability"] if is_known else None,
        fires_at=rule.probability,
        since=iso(storm.raised) if storm.raised and stands else None,
    )
