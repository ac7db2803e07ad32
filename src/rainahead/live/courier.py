"""Delivers what waits in the state: each channel in order, with retries, and none held up by another."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from rainahead.live.channels import THREAD_NAME, DeliveryError, send
from rainahead.live.config import Config
from rainahead.live.messages import Message
from rainahead.live.state import State, seconds
from rainahead.runtime.errors import RainaheadError

log = logging.getLogger(__name__)
FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 120.0
GIVE_UP_AFTER_S = 24 * 3600
QUICK_TRIES = 3
_THREADS = 16


@dataclass(frozen=True)
class Trouble:
    tries: int = 0
    retry_at: float = 0.0
    reason: str = ""


class Courier:
    def __init__(self, state: State, config: Config, clock: Callable[[], datetime]) -> None:
        self.state, self.config, self.clock = state, config, clock
        self.channels = {channel.key: channel for own in config.channels.values() for channel in own}
        self.troubles: dict[str, Trouble] = {}
        self._running: dict[str, Future[None]] = {}
        # Delivered, but a full disk kept that from being noted: it must not go out again.
        self._unnoted: dict[tuple[int, str], str] = {}
        self._pool = ThreadPoolExecutor(_THREADS, THREAD_NAME)
        self._lock = threading.Lock()
        self._is_closed = False

    def waiting(self) -> list[str]:
        return [
            key
            for (key,) in self.state.rows("SELECT DISTINCT channel FROM deliveries WHERE outcome = 'waiting'")
        ]

    def dispatch(self) -> None:
        """Start on every channel that is due, and return at once."""
        with self._lock:
            for key in self.waiting():
                is_idle = key not in self._running or self._running[key].done()
                if is_idle and self.troubles.get(key, Trouble()).retry_at <= time.monotonic():
                    self._running[key] = self._pool.submit(self._drain, key)

    def finish(self) -> None:
        """A few quick tries, for a run that is about to end. The next run takes up what is left."""
        for _ in range(QUICK_TRIES):
            wait(self._running.values())
            if not (left := [self.troubles.get(key, Trouble()) for key in self.waiting()]):
                return
            if not (due := [trouble.retry_at for trouble in left if trouble.tries < QUICK_TRIES]):
                return
            time.sleep(max(0, max(due) - time.monotonic()))
            self.dispatch()
        wait(self._running.values())

    def close(self) -> None:
        self._is_closed = True
        self._pool.shutdown(cancel_futures=True)

    def _drain(self, key: str) -> None:
        query = """SELECT number, sent, body FROM deliveries JOIN messages ON message = number
            WHERE channel = ? AND outcome = 'waiting' ORDER BY number"""
        with suppress(RainaheadError):  # the watcher reports a state that cannot be used
            for number, sent, body in self.state.rows(query, key):
                if self._is_closed:
                    return
                outcome = self._unnoted.get((number, key)) or self._try(
                    key, Message.model_validate_json(body), sent
                )
                if outcome is None:
                    return
                self._unnoted[number, key] = outcome
                with suppress(RainaheadError):
                    self.state.commit(
                        (
                            "UPDATE deliveries SET outcome = ? WHERE message = ? AND channel = ?",
                            outcome,
                            number,
                            key,
                        )
                    )
                    del self._unnoted[number, key]

    def _try(self, key: str, message: Message, sent: int) -> str | None:
        if key not in self.channels:
            log.warning(
                "Gave up on %s for %s, which the watch file no longer names.", message.identifier, key
            )
            return "given up"
        try:
            send(self.channels[key], message, self.config)
        except DeliveryError as error:
            tries = self.troubles.get(key, Trouble()).tries + 1
            if seconds(self.clock()) - sent > GIVE_UP_AFTER_S or (error.is_final and tries >= QUICK_TRIES):
                log.error("Gave up on %s for %s: %s.", message.identifier, key, error)
                self.troubles[key] = Trouble(reason=str(error))
                return "given up"
            pause = min(FIRST_PAUSE_S * 2 ** min(tries - 1, 20), LONGEST_PAUSE_S)
            log.warning("Cannot deliver to %s: %s. It will be tried again.", key, error)
            self.troubles[key] = Trouble(tries, time.monotonic() + pause, str(error))
            return None
        self.troubles.pop(key, None)
        log.info("Delivered %s to %s.", message.identifier, key)
        return "delivered"
