"""`rainahead.watch`"""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from rainahead.live import running
from rainahead.live.channels import DeliveryError, send
from rainahead.live.config import Config, read_watch_file
from rainahead.live.messages import Wording
from rainahead.live.skill import recent_skill
from rainahead.live.watcher import Watcher, utc_now
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike

log = logging.getLogger(__name__)


def watch(
    config: PathLike,
    *,
    once: bool = False,
    replay: bool = False,
    test_alert: bool = False,
    stop: threading.Event | None = None,
) -> Path:
    """Forecast each new stamp and send alerts, until `stop` is set or the process is interrupted.

    Args:
        config: The watch file, in TOML: its sources, its forecast and its alerts.
        once: Do the newest stamp and return.
        replay: Play all the files as an exercise, and deliver nothing.
        test_alert: Only send a test message to every channel.
        stop: An event with which another thread ends the watch.

    Returns:
        The folder that holds the forecasts and the alerts.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("watch.toml").write_text('[[source]]\\nfiles = "sample-radar.nc"')
        >>> folder = rainahead.watch("watch.toml", once=True)
        >>> len(list(folder.glob("forecast_*.nc")))
        1
    """
    if once + replay + test_alert > 1:
        raise RainaheadError("Choose one of --once, --replay and --test-alert.")
    settings, stop = read_watch_file(config), stop or threading.Event()
    if test_alert:
        _try_channels(settings)
        return settings.forecast.output
    with closing(open_watcher(settings, replay=replay)) as watcher:
        if once:
            running.watch_once(watcher)
        elif replay:
            running.replay(watcher, stop)
            _sum_up(watcher)
        else:
            log.info("Watching. Forecasts and alerts go to %s.", watcher.folder.path)
            with running.stopping_on_signals(stop):
                running.keep_watching(watcher, stop)
        return watcher.folder.path


def open_watcher(config: Config, *, replay: bool, is_shown: bool = False) -> Watcher:
    if replay:
        return running.open_replay(config, is_shown=is_shown)
    return Watcher(config, config.forecast.output, is_shown=is_shown)


def _sum_up(watcher: Watcher) -> None:
    forecasts = watcher.state.value("SELECT count(*) FROM forecasts WHERE file = 'written'")
    messages = watcher.state.value("SELECT count(*) FROM messages")
    log.info("The replay has %d forecasts and %d messages in %s.", forecasts, messages, watcher.folder.path)
    for feed in watcher.feeds.values():
        for skill in recent_skill(watcher.state, feed, watcher.now()):
            if skill.csi is not None and skill.persistence_csi is not None:
                log.info(
                    "%s, last %d forecasts at +%g min: CSI %.2f, persistence %.2f.",
                    *(feed.name, skill.forecasts, skill.lead_minutes, skill.csi, skill.persistence_csi),
                )


def _try_channels(config: Config) -> None:
    wording = Wording(config.messages, "Test")
    channels = {channel.label: channel for own in config.channels.values() for channel in own}
    if not channels:
        raise RainaheadError(
            "No alert names a webhook, an email, a command or notify: there is nothing to test."
        )
    with ThreadPoolExecutor(len(channels)) as pool:
        tries = {
            label: pool.submit(send, channel, wording.trial(label.rsplit("/", 2)[0], utc_now()), config)
            for label, channel in channels.items()
        }
    failures = []
    for key, attempt in tries.items():
        try:
            attempt.result()
            log.info("Delivered a test to %s.", key)
        except DeliveryError as error:
            failures.append(f"{key}: {error}")
    if failures:
        raise RainaheadError(f"The test did not reach {'; '.join(failures)}. Check the watch file.")
