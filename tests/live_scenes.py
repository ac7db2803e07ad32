"""A small radar site for the live tests, and receivers for its alerts."""

import json
import textwrap
import time
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from provider_files import cf_dataset

from rainahead.live.config import read_watch_file
from rainahead.live.watcher import Watcher

STEP = pd.Timedelta("5min")
CAP = "{urn:oasis:names:tc:emergency:cap:1.2}"
POINT = [49.96, 8.04]
WATCH = """
[[source]]
name = "radar"
files = "incoming/*.nc"
{source}
[forecast]
lead = "30min"
model = "{model}"
{forecast}
[[alert]]
name = "Old town"
point = [49.96, 8.04]
total_mm = 10
{alert}
"""


class Site:
    """Frame n is stamped n steps after `start`. With persistence, 20 mm/h or more raises the alert."""

    def __init__(self, folder, *, start="2021-06-01T12:00", model="persistence", **extra):
        self.folder, self.start = folder, pd.Timestamp(start)
        self.incoming, self.output, self.config = (
            folder / "incoming",
            folder / "forecasts",
            folder / "watch.toml",
        )
        self.incoming.mkdir(exist_ok=True)
        parts = {"source": "", "forecast": "", "alert": ""} | extra
        self.config.write_text(WATCH.format(model=model, **{k: textwrap.dedent(v) for k, v in parts.items()}))

    def time(self, number):
        return self.start + number * STEP

    def drop(self, number, rate=0.0, *, name=None, shape=(8, 10), **layout):
        values = np.broadcast_to(np.float32(rate), (1, *shape))
        path = self.incoming / (name or f"radar_{self.time(number):%Y%m%d%H%M}.nc")
        cf_dataset(values, start=self.time(number), spacing=0.01, **layout).to_netcdf(
            self.folder / "next.tmp", engine="netcdf4"
        )
        return (self.folder / "next.tmp").replace(path)

    def stamps(self, folder=None):
        """The numbers of the frames that have a forecast."""
        names = sorted(path.stem for path in (folder or self.output).glob("forecast_*.nc"))
        return [(pd.Timestamp(name.split("_")[-1][:-1]) - self.start) / STEP for name in names]

    def alerts(self, folder=None, event="Heavy rain"):
        found = [
            cap_fields(path.read_bytes())
            for path in sorted(((folder or self.output) / "alerts").glob("*.xml"))
        ]
        return [fields for fields in found if fields["event"] == event]

    def types(self, event="Heavy rain"):
        return [fields["msgType"] for fields in self.alerts(event=event)]


def cap_fields(document):
    return {node.tag.removeprefix(CAP): node.text for node in ElementTree.fromstring(document).iter()}


class Rounds:
    """Drives a watcher by hand, on a clock that the test sets."""

    def __init__(self, site, monkeypatch, **how):
        self.site, self.how, self.now = site, how, site.start
        monkeypatch.setattr("rainahead.live.watcher.utc_now", lambda: self.now)
        self.watcher = Watcher(read_watch_file(site.config), site.output, **how)

    def at(self, number):
        self.now = self.site.time(number) + pd.Timedelta(seconds=30)
        self.watcher.read()
        self.watcher.forecast_news()
        self.watcher.do_timed_work()
        while self.watcher.write_pending_forecast():
            pass

    def play(self, rates, first=0):
        for number, rate in enumerate(rates, first):
            self.site.drop(number, rate)
            self.at(number)

    def restart(self):
        self.close()
        self.watcher = Watcher(read_watch_file(self.site.config), self.site.output, **self.how)

    def close(self):
        self.watcher.close()


def posted(server):
    return [json.loads(call.body) for call in server.calls]


def eventually(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "it never came to pass"
        time.sleep(0.02)
    return result


@contextmanager
def served(watcher, token=None):
    import socket

    from rainahead.live.serve import serving

    with socket.create_server(("127.0.0.1", 0)) as listener, serving(watcher, listener, token):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
