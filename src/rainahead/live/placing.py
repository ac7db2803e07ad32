"""Sorts the sources into feeds, and gives each rule to the feed that has its place."""

from collections.abc import Mapping, Sequence

from rainahead.alerts.config import slug
from rainahead.alerts.rule import Rule
from rainahead.data.observations import Observations
from rainahead.live.config import Config
from rainahead.live.feed import Feed, group
from rainahead.live.problems import Problems, fatal_if
from rainahead.live.source import Source
from rainahead.live.state import State
from rainahead.runtime.errors import RainaheadError

# With fewer, a gap may pass for the step, and a refusal may be the data's fault.
_STAMPS_TO_BE_SURE = 4


def form_feeds(
    sources: Sequence[Source],
    earlier: Mapping[str, Feed],
    config: Config,
    state: State,
    problems: Problems,
    *,
    is_shown: bool,
) -> dict[str, Feed]:
    feeds, records = {}, {}
    is_sure = all(len(source.stamps) >= _STAMPS_TO_BE_SURE for source in sources)
    for own in group(sources):
        name = own[0].name
        feeds[name] = feed = earlier.get(name) or Feed(own[0], config, is_shown=is_shown)
        if not feed.is_current(own):
            with problems.noting(f"setup of {name}"):
                feed.update(own)
                record = feed.newest_record()
                with fatal_if(is_sure and state.cursor(name) is None):
                    feed.prepare(record)
                records[name] = record
    news = [(feeds[name], record) for name, record in records.items()]
    has_all = is_sure and len(news) == len(feeds)
    for rule in config.rules:
        if news and not any(rule.name in feed.targets for feed in feeds.values()):
            with (
                problems.noting(f"alert {rule.name}"),
                fatal_if(has_all and is_untried(rule, state), f"Alert {rule.name}: "),
            ):
                _place(rule, news)
    for feed in feeds.values():
        for source in feed.sources:
            source.span = max(source.span, feed.history())
    return feeds


def is_untried(rule: Rule, state: State) -> bool:
    return state.recall(f"evidence/{rule.name}") is None


def _place(rule: Rule, feeds: Sequence[tuple[Feed, Observations]]) -> None:
    errors = []
    is_for_grid = bool(rule.point or rule.cell or rule.over)
    for feed, record in sorted(feeds, key=lambda pair: pair[0].is_grid != is_for_grid):
        if not rule.source or slug(rule.source) in [source.name for source in feed.sources]:
            try:
                return feed.adopt(rule, record)
            except RainaheadError as error:
                errors.append(error)
    raise errors[0] if errors else RainaheadError(f"Its source {rule.source} has no data.")
