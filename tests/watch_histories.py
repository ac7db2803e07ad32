"""Seeded histories of a watcher with kills, edits, clock jumps, bad files and failing channels.

A tick is one step of the radar. The watcher, its state, its messages and its queue are the product's. The
channels are stand-ins. Unless a history `is_real`, so are the files and the forecast, which makes it cheap.
"""

import logging
import random
import threading
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.alerts.evidence import Evidence
from rainahead.alerts.target import Target
from rainahead.live.channels import DeliveryError
from rainahead.live.config import parse_config
from rainahead.live.feed import Feed
from rainahead.live.folder import Folder
from rainahead.live.messages import Message
from rainahead.live.source import NO_STAMPS, Reader
from rainahead.live.state import State, seconds
from rainahead.live.watcher import Watcher

START, STEP, LEAD = (
    pd.Timestamp("2021-06-01T12:00").as_unit("ns"),
    pd.Timedelta("5min"),
    pd.Timedelta("30min"),
)
FIRST_TICKS, WILD_TICKS, LAST_TICKS = 4, 36, 36
LONGEST_SILENCE = 12
"""Ticks. Data is stale after 4, and a wrong clock and a stamp from the future may each hide 4 more."""
HOURS = 0.5
"""Of the lead, over which persistence holds a rate."""
RATES, AMOUNTS, POINTS = (0, 30, 60), (10, 20), ((49.96, 8.02), (49.96, 8.07))
JUMPS = (-288, -8, -2, 2, 8, 288)
HOOKS = [f"http://127.0.0.1/{number}" for number in range(4)]


class Killed(BaseException):
    pass


@dataclass(frozen=True)
class Due:
    """A message that stood for a rule when a tick ended, and a channel that the rule had then."""

    identifier: str
    name: str
    hook: str


class History:
    def __init__(self, seed, folder, *, is_real=False):
        self.random, self.folder, self.is_real = random.Random(seed), folder, is_real
        self.rules = {"A": self._new_rule(), "B": self._new_rule()}
        self.tick, self.counts = 0, Counter()
        self.rates, self.fault, self.failing = [0, 0], None, {}
        self.skew, self.do_stamps_follow, self.jumped = 0, False, -99
        self.frames, self.ever, self.planted, self.late = {}, defaultdict(list), None, []
        self.watcher, self.down_until, self.kill_in = None, 0, None
        self.sent, self.got, self.due = [], defaultdict(list), set()
        self.silent, self.last_failed = Counter(), defaultdict(lambda: -99)

    def run(self):
        """Raises AssertionError if a promise is broken. Otherwise it gives what happened, in counts."""
        with ExitStack() as stack:
            for target, stand_in in self._stand_ins().items():
                stack.enter_context(patch(f"rainahead.live.{target}", stand_in))
            stack.callback(self._stop)
            stack.callback(logging.disable, logging.NOTSET)
            logging.disable()
            for self.tick in range(FIRST_TICKS + WILD_TICKS + LAST_TICKS):
                if self.tick >= FIRST_TICKS + WILD_TICKS:
                    self._calm_down()
                elif self.tick >= FIRST_TICKS:
                    self._change_something()
                is_sound = self._drop_file()
                if self._do_round():
                    self._check_tick(is_sound)
                    if self.tick > FIRST_TICKS + WILD_TICKS + 2 and not self._standing():
                        break
            self._check_end()
        return self.counts

    # What happens to the watcher

    def _new_rule(self):
        hooks = self.random.sample(HOOKS, self.random.randint(1, 2))
        return {"place": self.random.randrange(2), "total_mm": self.random.choice(AMOUNTS), "webhook": hooks}

    def _happens(self, chance, name=None):
        happens = self.random.random() < chance
        self.counts[name] += happens
        return happens

    def _change_something(self):
        choose = self.random.choice
        is_first = self.tick == FIRST_TICKS
        self.rates = [choose(RATES) if is_first or self._happens(0.15) else rate for rate in self.rates]
        if self._happens(0.12):
            self.fault = None if self.fault else choose(("missing", "corrupt", "blank", "late"))
        if self._happens(0.15 if self.skew else 0.04, "clock jumps"):
            self.skew, self.jumped = 0 if self.skew else choose(JUMPS), self.tick
            self.do_stamps_follow = self._happens(0.4)
        if (self.planted is None or self.planted < self.tick) and self._happens(0.05, "bad files"):
            self.planted = self.tick + choose((1, 2, 3, 4, 288))
            self._write(self.planted, [0, 0], name="ahead")
        for hook in HOOKS:
            if self._happens(0.2 if hook in self.failing else 0.05):
                self.failing.pop(hook, None) or self.failing.update({hook: choose((1, 1, 500))})
        if self._happens(0.1):
            self.kill_in = self.random.randrange(8)
        if self._happens(0.1, "edits"):
            self._stop()
            self._edit(
                choose(list(self.rules)), choose(("name", "place", "total_mm", "webhook", "webhook", "count"))
            )

    def _edit(self, name, what):
        if what == "name":
            self.rules[self.random.choice([own for own in "ABCD" if own not in self.rules])] = self.rules.pop(
                name
            )
        elif what != "count":
            self.rules[name][what] = self._new_rule()[what]
        elif len(self.rules) > 1:
            del self.rules[name]
        else:
            self.rules["B" if name == "A" else "A"] = self._new_rule()
        # What was owed to a channel that its rule no longer has is owed no more.
        self.due = {due for due in self.due if due.hook in self.rules.get(due.name, {}).get("webhook", ())}
        self.silent = Counter(
            {own: ticks for own, ticks in self.silent.items() if own in self.rules and own != name}
        )

    def _calm_down(self):
        self.jumped = self.tick if self.skew else self.jumped
        self.rates, self.fault, self.failing, self.skew, self.kill_in = [0, 0], None, {}, 0, None

    def _drop_file(self):
        """Whether this tick has a good frame, on time, whose stamp no other file has had."""
        number = self.tick + (self.skew if self.do_stamps_follow else 0)
        self.counts["bad files"] += bool(self.fault)
        for own in self.late:
            self._write(*own)
        self.late = [(number, self.rates)] if self.fault == "late" else []
        if self.fault in (None, "blank", "corrupt"):
            self._write(number, {None: self.rates, "blank": [np.nan] * 2, "corrupt": None}[self.fault])
        is_new = len(self.ever[number]) == 1 and not any(self.ever[number + own] for own in range(5, 10))
        is_new &= not any(self.ever[number + own] and number + own != self.planted for own in range(1, 5))
        is_clock_right = not self.skew or self.do_stamps_follow
        return not self.fault and is_new and is_clock_right and self.tick - self.jumped > 4

    def _write(self, number, rates, name="radar"):
        stamp = START + number * STEP
        self.ever[number].append(rates)
        if self.is_real:
            self._write_netcdf(self.folder / f"{name}_{stamp:%Y%m%d%H%M}.nc", stamp, rates)
        elif rates is not None:
            self.frames[stamp] = rates

    def _write_netcdf(self, path, stamp, rates):

        part = self.folder / "next.tmp"
        if rates is None:
            part.write_bytes(b"\x89HDF cut short")
        else:
            values = np.broadcast_to(np.repeat(np.float32(rates), 5), (1, 8, 10))
            coords = {"time": [stamp], "lat": 50 - np.arange(8) / 100, "lon": 8 + np.arange(10) / 100}
            rain = xr.DataArray(values, coords, attrs={"units": "mm/h"}, name="precipitation")
            rain.to_netcdf(part, engine="netcdf4")
        part.replace(path)

    def _now(self):
        return START + (self.tick + self.skew) * STEP + pd.Timedelta(seconds=30)

    def _start(self):
        alerts = [
            {"name": name, "point": POINTS[own["place"]], "clear_after": "10min"}
            | {"total_mm": own["total_mm"], "webhook": own["webhook"]}
            for name, own in self.rules.items()
        ]
        source = {"name": "radar", "files": "*.nc", "raw": True}
        forecast = {"lead": "30min", "model": "persistence"}
        config = parse_config({"source": [source], "forecast": forecast, "alert": alerts}, self.folder)
        self.watcher = Watcher(config, config.forecast.output)
        if not self.is_real:
            (source,) = self.watcher.sources
            source.reader, source.arrivals.paths = FramesInMemory(source, self.frames), list

    def _stop(self):
        if self.watcher:
            self.watcher.close()
        self.watcher = None

    def _do_round(self):
        """Whether the watcher ran, and lived to the end of its round."""
        if self.tick < self.down_until:
            return False
        with suppress(Killed):
            self.watcher or self._start()
            self.watcher.read()
            self.watcher.forecast_news()
            self.watcher.do_timed_work()
            return True
        self._stop()
        self.counts["kills"] += 1
        self.down_until = self.tick + self.random.choice((0, 0, 0, 2, 8))
        return self._do_round()

    def _may_die(self):
        if self.kill_in is not None:
            self.kill_in = self.kill_in - 1 if self.kill_in else None
            if self.kill_in is None:
                raise Killed

    def _send(self, channel, message, *_):
        hook = channel.target[0].get_secret_value()
        if hook in self.failing:
            self.counts["failed tries"] += 1
            self.last_failed[hook] = self.tick
            raise DeliveryError("it is down", retry_after_s=self.failing[hook])
        self.got[hook].append(message.identifier)
        self._may_die()

    def _stand_ins(self):
        commit = State.commit

        def mortal_commit(state, *statements):
            self._may_die()
            commit(state, *statements)
            self._may_die()

        stand_ins = {
            "watcher.utc_now": self._now,
            "watcher.State": lambda folder, durable: State(folder, durable=False),
            "watcher.Folder": lambda *given, durable: Folder(*given, durable=False),
            "state.State.commit": mortal_commit,
            "courier.send": self._send,
            "courier.time": SimpleNamespace(monotonic=lambda: self.tick * STEP.total_seconds()),
            "courier.threading": SimpleNamespace(Thread=AtOnce, Event=threading.Event),
        }
        in_memory = {
            "placing.Feed": partial(FeedInMemory, self.frames),
            "placing.group": lambda sources: [[source] for source in sources if len(source.stamps)],
            "watcher.Watcher._store": _store_nothing,
            "watcher.Watcher._tell_notes": lambda *_: None,
            "folder.Folder.publish": lambda *_: None,
        }
        return stand_ins | ({} if self.is_real else in_memory)

    # What is promised

    def _standing(self):
        """The newest message of each alert and outage that has not ended, by its topic and name."""
        newest = {(own.topic, own.name): own for own in self.sent}
        return {key: own for key, own in newest.items() if own.type != "all-clear"}

    def _check_tick(self, is_sound):
        assert not self.watcher.problems.keys() & {"state", "delivery"}, self.watcher.problems
        for (body,) in self.watcher.state.rows("SELECT body FROM messages WHERE number > ?", len(self.sent)):
            self.sent.append(message := Message.model_validate_json(body))
            if (message.topic, message.type) == ("rain", "alert"):
                number = (_naive(message.issued) - START) // STEP
                frames = [rates for rates in self.ever[number] if rates]
                if np.isnan(frames).any():  # persistence bridges one blank frame
                    frames += filter(None, self.ever[number - 1])
                assert any(max(rates) * HOURS >= message.threshold for rates in frames), f"false: {message}"
        standing = self._standing()
        stamp = START + (self.tick + (self.skew if self.do_stamps_follow else 0)) * STEP
        for name, rule in self.rules.items():
            alert = standing.get(("rain", name))
            outage = standing.get(("outage", "radar")) or standing.get(("outage", name))
            is_warned = bool(alert) and _naive(alert.expires) >= min(stamp, self._now())
            is_storm = self.rates[rule["place"]] * HOURS >= rule["total_mm"]
            if is_storm and is_sound:
                assert is_warned, f"tick {self.tick}: no alert for the storm at {name}"
                assert (alert.threshold, alert.point) == (rule["total_mm"], POINTS[rule["place"]]), (
                    f"outdated: {alert}"
                )
                self.counts["storm ticks"] += 1
                self._check_delivery(alert, name)
            if outage:
                self._check_delivery(outage, name)
            is_blind = self.fault in ("missing", "corrupt", "blank")
            is_silent = (is_blind or is_storm) and not (outage or (is_storm and is_warned))
            self.silent[name] = self.silent[name] + 1 if is_silent else 0
            assert self.silent[name] <= LONGEST_SILENCE, f"tick {self.tick}: {name} is silent, with no outage"
            self.counts["longest silence"] = max(self.counts["longest silence"], self.silent[name])

    def _check_delivery(self, message, name):
        """A channel that works has it now. One that fails must have it in the end."""
        for hook in self.rules[name]["webhook"]:
            self.due.add(Due(message.identifier, name, hook))
            if self.tick - self.last_failed[hook] > 1:
                assert message.identifier in self.got[hook], f"tick {self.tick}: {hook} lacks {message}"

    def _check_end(self):
        assert not self._standing(), f"never ended: {self._standing()}"
        assert not [due for due in self.due if due.identifier not in self.got[due.hook]], "a message was lost"
        repeats = sum(len(own) - len(set(own)) for own in self.got.values())
        assert repeats <= self.counts["kills"], "a message came twice with no kill"
        for name, rule in self.rules.items():
            own = [
                message.identifier for message in self.sent if (message.topic, message.name) == ("rain", name)
            ]
            for hook in rule["webhook"]:
                arrived = [own.index(identifier) for identifier in self.got[hook] if identifier in own]
                assert arrived == sorted(arrived), f"{hook} got the messages of {name} out of order"
        self.counts.update({"messages": len(self.sent), "repeats": repeats})
        del self.counts[None]


@cache
def _naive(stamp):
    return pd.Timestamp(stamp).tz_localize(None)


class AtOnce:
    """In place of a thread, so that a seed decides everything."""

    def __init__(self, target, args, daemon):
        self.start = partial(target, *args)

    def is_alive(self):
        return False

    def join(self, timeout):
        pass


class FramesInMemory(Reader):
    kind, step = "grid", STEP

    def __init__(self, source, frames):
        super().__init__(source)
        self.frames, self.seen, self.stamps = frames, {}, NO_STAMPS

    def refresh(self, paths, *, now, since):
        if self.frames != self.seen:
            self.seen, self.changes = dict(self.frames), self.changes + 1
            self.stamps = pd.DatetimeIndex(np.sort([stamp.value for stamp in self.frames]).view("M8[ns]"))


class FeedInMemory(Feed):
    """Persistence, on one rate for each place."""

    def __init__(self, rates, *given, **options):
        super().__init__(*given, **options)
        self.rates = rates

    def newest_record(self):
        return None

    def prepare(self, record):
        self.lead = LEAD

    def adopt(self, rule, record):
        self.targets[rule.name] = Target(rule, POINTS.index(rule.point), True, rule.point)

    def frame(self, stamp):
        return self.rates[stamp]

    def predict(self, at, grids):
        return SimpleNamespace(issued=at)

    def evidence(self, target, view):
        if np.isnan(amount := self.rates[view.issued][target.cells] * HOURS):
            return Evidence()
        return Evidence(float(amount >= target.rule.threshold), 1, amounts=(amount, amount))


def _store_nothing(watcher, feed, view, *_):
    watcher.state.commit(("UPDATE forecasts SET file = 'written' WHERE issued = ?", seconds(view.issued)))
