"""Delivers what waits in the state: each channel in order, with retries, and none held up by another."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from rainahead.live.channels import DeliveryError, send
from rainahead.live.config import Channel, Config
from rainahead.live.messages import Message
from rainahead.live.state import State, seconds
from rainahead.runtime.errors import RainaheadError

log = logging.getLogger(__name__)
FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 120.0
LONGEST_ASKED_PAUSE_S = 3600.0
# Age alone would not do: a clock that jumps makes a new message a day old.
GIVE_UP_AFTER_S, LEAST_TRIES = 24 * 3600, 100
QUICK_TRIES, QUICK_PAUSE_S = 3, 10.0
CLOSING_S = 2.0


@dataclass(frozen=True)
class Trouble:
    tries: int = 0
    retry_at: float = 0.0
    reason: str = ""


class Courier:
    def __init__(self, state: State, config: Config, clock: Callable[[], datetime]) -> None:
        self.state, self.config, self.clock = state, config, clock
        self.channels = config.channels_by_key
        self.troubles: dict[str, Trouble] = {}
        self._running: dict[str, threading.Thread] = {}
        # Delivered, but a full disk kept that from being noted: it must not go out again.
        self._unnoted: dict[tuple[int, str], str] = {}
        self._is_closed, self._abort = False, threading.Event()

    def waiting(self) -> list[str]:
        rows = self.state.rows("SELECT DISTINCT channel FROM deliveries WHERE outcome = 'waiting'")
        return [key for (key,) in rows if key in self.channels]

    def dispatch(self) -> None:
        """Start on every channel that is due, each in a thread of its own, and return at once."""
        for key in self.waiting():
            is_idle = key not in self._running or not self._running[key].is_alive()
            if is_idle and self.troubles.get(key, Trouble()).retry_at <= time.monotonic():
                self._running[key] = threading.Thread(target=self._drain, args=(key,), daemon=True)
                self._running[key].start()

    def wait(self, at_most_s: float | None = None) -> None:
        """For the deliveries that are under way."""
        end = time.monotonic() + (at_most_s or 0)
        for thread in self._running.values():
            thread.join(None if at_most_s is None else max(0, end - time.monotonic()))

    def finish(self) -> None:
        """A few quick tries, for a run that is about to end. The next run takes up what is left."""
        for _ in range(QUICK_TRIES):
            self.wait()
            left = [self.troubles.get(key, Trouble()) for key in self.waiting()]
            pauses = [own.retry_at - time.monotonic() for own in left if own.tries < QUICK_TRIES]
            if not (pauses := [pause for pause in pauses if pause <= QUICK_PAUSE_S]):
                return
            time.sleep(max(0, *pauses))
            self.dispatch()
        self.wait()

    def close(self) -> None:
        """A delivery that does not end in a moment is cut off, and goes on waiting in the state."""
        self._is_closed = True
        self.wait(CLOSING_S)
        self._abort.set()
        self.wait(CLOSING_S)

    def _drain(self, key: str) -> None:
        query = """SELECT number, sent, tries, body FROM deliveries JOIN messages ON message = number
            WHERE channel = ? AND outcome = 'waiting' ORDER BY number"""
        with suppress(RainaheadError):  # the watcher reports a state that cannot be used
            for number, sent, tries, body in self.state.rows(query, key):
                if self._is_closed:
                    return
                is_overdue = tries >= LEAST_TRIES and seconds(self.clock()) - sent > GIVE_UP_AFTER_S
                outcome = self._unnoted.get((number, key)) or self._try(
                    self.channels[key], Message.model_validate_json(body), is_overdue
                )
                if outcome is None:
                    count = "UPDATE deliveries SET tries = tries + 1 WHERE channel = ? AND outcome = ?"
                    self.state.commit((count, key, "waiting"))
                    return
                self._unnoted[number, key] = outcome
                with suppress(RainaheadError):
                    note = "UPDATE deliveries SET outcome = ? WHERE message = ? AND channel = ?"
                    self.state.commit((note, outcome, number, key))
                    del self._unnoted[number, key]

    def _try(self, channel: Channel, message: Message, is_overdue: bool) -> str | None:
        """The outcome, or None if the message goes on waiting."""
        try:
            send(channel, message, self.config, self._abort)
        except DeliveryError as error:
            tries = self.troubles.get(channel.key, Trouble()).tries + 1
            if is_overdue or tries >= error.most_tries:
                log.error("Gave up on %s for %s: %s.", message.identifier, channel.label, error)
                self.troubles[channel.key] = Trouble(reason=str(error))
                return "given up"
            pause = min(FIRST_PAUSE_S * 2 ** min(tries - 1, 20), LONGEST_PAUSE_S)
            pause = max(pause, min(error.retry_after_s, LONGEST_ASKED_PAUSE_S))
            log.warning("Cannot deliver to %s: %s. It will be tried again.", channel.label, error)
            self.troubles[channel.key] = Trouble(tries, time.monotonic() + pause, str(error))
            return None
        self.troubles.pop(channel.key, None)
        log.info("Delivered %s to %s.", message.identifier, channel.label)
        return "delivered"
