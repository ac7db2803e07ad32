"""`watch` and `serve` on real radar: latency, memory, kills, a full disk and many clients. Unix only."""

import http.client
import json
import logging
import random
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd

import rainahead
from benchmarks.measure import arguments, print_table, side_by_side
from rainahead.formats.forecasts import read_forecast

RADAR = "radar/train/germany-20180510.nc"
STATION = "stations/tucson.csv.gz"
WET_DAYS = {"start": "2018-05-13T08:00"}
RULE = '[[alert]]\nname = "{name}"\n{place}\nwebhook = "{url}"\n{condition}\n'


class Hook(ThreadingHTTPServer):
    """Notes when each message came. A slow answer gives a kill time to fall in the middle of a delivery."""

    def __init__(self, answer_after_s=0.0):
        self.received = received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(OSError, ValueError):
                    body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                    received.append((time.perf_counter(), body["identifier"]))
                    time.sleep(answer_after_s)
                    self.send_response(204)
                    self.end_headers()

            def log_message(self, *said):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def first_alert_after(self, began):
        return next((at for at, name in self.received if at > began and name.endswith("-alert")), None)


class Site:
    """Frames wait in one folder, and arrive in another by renaming. The old stamps count as fresh."""

    def __init__(self, folder, record, model, rules, *, output=None, hook=None):
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.config, self.output, self.hook = (
            self.folder / "watch.toml",
            output or self.folder / "out",
            hook or Hook(),
        )
        self.incoming, self.waiting = self.folder / "incoming", []
        self.incoming.mkdir()
        for number, stamp in enumerate(record.indexes["time"] if record else ()):
            self.waiting.append(self.folder / f"radar_{stamp:%Y%m%d%H%M}.nc")
            record.isel(time=[number]).to_netcdf(self.waiting[-1])
        head = '[[source]]\nfiles = "incoming"\nmax_age = "30000d"\n[forecast]\nlead = "60min"\n'
        tables = [
            RULE.format(name=n, place=place, condition=condition, url=self.hook.url)
            for n, (place, condition) in enumerate(rules)
        ]
        self.config.write_text(f'{head}model = "{model}"\noutput = "{self.output}"\n{"".join(tables)}')

    def drop(self, count=1):
        began = time.perf_counter()
        for path in self.waiting[:count]:
            path.rename(self.incoming / path.name)
        del self.waiting[:count]
        return began

    def forecasts(self):
        return sorted(self.output.glob("forecast_*.nc"))

    def alerts(self):
        return sorted(path.stem for path in self.output.glob("alerts/*.xml"))

    def catch_up(self):
        newest = max(self.incoming.iterdir()).stem[-12:]
        until(lambda: list(self.output.glob(f"forecast_*_{newest[:8]}T{newest[8:]}00Z.nc")), pause_s=0.02)

    @contextmanager
    def running(self, *words):
        """Ends with kill -9."""
        command = [sys.executable, "-m", "rainahead", *(words or ["watch"]), self.config]
        with (self.folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
            try:
                yield process
            finally:
                process.kill()


def until(condition, pause_s=0.002):
    end = time.monotonic() + 300
    while not (result := condition()):
        if time.monotonic() > end:
            raise TimeoutError
        time.sleep(pause_s)
    return result


def radar(given, frames, size=None):
    record = rainahead.read(given.data / RADAR, **WET_DAYS).isel(time=slice(frames))
    return record.isel(y=slice(size), x=slice(size)).load().drop_encoding()


def everyday_rules(size):
    cells = [[row, column] for row in (size // 4, size // 2) for column in (size // 4, size // 2)]
    return [(f"cell = {cell}", 'peak_mmh = 0.5\nclear_after = "10min"') for cell in cells]


def latency(given, folder, trials=12):
    """Each arrival holds one planted downpour, which makes one rule fire at that stamp."""
    rows = []
    condition = 'total_mm = 120\nwindow = "30min"\nprobability = 1'
    for model in (given.model, "extrapolation"):
        record, cells = radar(given, 30 + trials), [[20 + 10 * trial, 100] for trial in range(trials)]
        for trial, (row, column) in enumerate(cells):
            record["rain"].values[30 + trial, row, column] = 1500
        site = Site(folder, record, model, [(f"cell = {cell}", condition) for cell in cells])
        site.drop(30)
        rows.append(timed_alerts(site, record[{"time": slice(30)}], model, [site.drop] * trials, members=20))
    table = pd.read_csv(given.data / STATION, nrows=17_520)
    site = Site(folder, None, "boosted", [("", 'total_mm = 30\nwindow = "30min"\nprobability = 1')])
    table.iloc[-5 * trials + 4 :: 5, table.columns.get_loc("rain_mm")] = 40
    lines, log = table.to_csv(index=False).splitlines(True), site.incoming / "log.csv"
    log.write_text("".join(lines[: -5 * trials]))

    def append(first):
        """Four dry rows end the last alert. The clock starts at the fifth."""
        for line in lines[first:][:5]:
            time.sleep(0.3)
            began = time.perf_counter()
            with log.open("a") as file:
                file.write(line)
        return began

    arrivals = [partial(append, first) for first in range(-5 * trials, 0, 5)]
    rows.append(timed_alerts(site, rainahead.read(log), "boosted", arrivals))
    print_table(rows, title="From a file's arrival to its alert, in ms")


def timed_alerts(site, record, model, arrivals, **wishes):
    stop, warm, taken = threading.Event(), rainahead.load(model), []
    thread = threading.Thread(target=rainahead.watch, args=(site.config,), kwargs={"stop": stop})
    thread.start()
    until(site.forecasts)
    for arrive in arrivals:
        time.sleep(0.5)
        calls = {
            name: partial(rainahead.forecast, source, warm, lead="60min", **wishes)
            for name, source in (("files", site.incoming), ("memory", record))
        }
        seconds, began = side_by_side(calls, repeats=1, warm_up=False), arrive()
        taken.append((until(partial(site.hook.first_alert_after, began), 0.02) - began, *seconds.values()))
    stop.set()
    thread.join()
    alert, from_files, in_memory = (
        1000 * statistics.median(column) for column in zip(*taken[1:], strict=True)
    )
    return {
        "Model": warm.name,
        "Arrival to webhook": alert,
        "Warm call on the files": from_files,
        "Ratio": alert / from_files,
        "Warm call in memory": in_memory,
        "Ratio to that": alert / in_memory,
    }


def memory(given, folder):
    site = Site(folder, radar(given, 1000, 96), given.model, everyday_rules(96))
    site.drop(1000)
    code = "import sys, benchmarks.live as live; live.replay_with_peaks(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, site.config], check=True)


def replay_with_peaks(config):
    peaks = []

    class AfterEachFrame(threading.Event):
        def wait(self, timeout=None):
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)

    logging.disable(logging.WARNING)
    output = rainahead.watch(config, replay=True, stop=AfterEachFrame())
    row = {f"After {count}": round(peaks[count - 1]) for count in (100, 250, 500, 750, 1000)}
    print_table(
        [
            row
            | {
                "Forecasts": len(list(output.glob("*.nc"))),
                "Messages": len(list(output.glob("alerts/*.xml"))),
            }
        ],
        title="Peak memory of a replay, MB",
    )


def faults(given, folder):
    record, chance = radar(given, 212, 64), random.Random(0)

    def undisturbed(site):
        pass

    def kills(site):
        for _ in range(20):
            before = len(site.forecasts())
            site.drop(10)
            with site.running():
                until(lambda before=before: len(site.forecasts()) > before)
                time.sleep(chance.uniform(0, 0.2))

    def full_disk(site):
        """Another program takes all the room, and later also the reserve that the watcher lets go."""
        with site.running() as process, (given.small_disk / "filler").open("wb", buffering=0) as filler:
            site.drop(20)
            site.catch_up()
            for count, times in ((80, 1), (80, 40)):
                for _ in range(times):
                    with suppress(OSError):
                        while filler.write(bytes(4096)):
                            pass
                    site.drop(count // times)
                    time.sleep(8 / times)
                print(f"While full: {len(site.hook.received)} deliveries, {len(site.forecasts())} forecasts")
            filler.truncate(0)
            until(lambda: len(site.forecasts()) == 181 or process.poll() is not None, 0.1)
            assert process.poll() is None, "the watcher did not outlive the full disk"

    rows, expected = [], None
    for fault in (undisturbed, kills, *[full_disk] * bool(given.small_disk)):
        output = given.small_disk / "out" if fault is full_disk else None
        site = Site(folder, record, "extrapolation", everyday_rules(64), output=output, hook=Hook(0.03))
        site.drop(12)
        subprocess.run(
            [sys.executable, "-m", "rainahead", "watch", "--once", site.config],
            check=True,
            capture_output=True,
        )
        fault(site)
        site.drop(len(site.waiting))
        with site.running():
            site.catch_up()
        subprocess.run(
            [sys.executable, "-m", "rainahead", "watch", "--once", site.config],
            check=True,
            capture_output=True,
        )
        maps = {path.name: read_forecast(path)["rain"].values for path in site.forecasts()}
        expected = expected or (maps, site.alerts())
        delivered = Counter(identifier for _, identifier in site.hook.received)
        rows.append(
            {
                "Run": fault.__name__.replace("_", " "),
                "Forecasts": len(maps),
                "Lost or different": sum(
                    not np.array_equal(maps.get(name, 0), own, equal_nan=True)
                    for name, own in expected[0].items()
                ),
                "Messages": len(site.alerts()),
                "Lost": len(set(expected[1]) - (set(delivered) & set(site.alerts()))),
                "Doubled": len({*delivered, *site.alerts()} - set(expected[1])),
                "Delivered again, same identifier": delivered.total() - len(delivered),
            }
        )
    print_table(rows, title="Faults")


def clients(given, folder, count=50, frames=10):
    site, stop = Site(folder, radar(given, 12 + frames), given.model, everyday_rules(190)), threading.Event()
    site.drop(12)

    def browse(seed):
        chance, connection, taken = (
            random.Random(seed),
            http.client.HTTPConnection("127.0.0.1", port, timeout=60),
            [],
        )
        while not stop.is_set():
            place = f"place?row={chance.randrange(190)}&column={chance.randrange(228)}"
            picture = f"map.png?step={chance.randint(-11, 12)}"
            paths = ["/", "/api/status", "/api/alerts?limit=6", "/metrics", "/healthz"]
            path = chance.choice(
                [*paths, *(f"/api/forecasts/incoming/{end}" for end in (place, picture, picture, "backdrop"))]
            )
            began = time.perf_counter()
            try:
                connection.request("GET", path)
                is_good = (reply := connection.getresponse()).read() and reply.status == 200
            except (OSError, http.client.HTTPException):
                is_good = False
                connection.close()
            taken.append((1000 * (time.perf_counter() - began), not is_good))
        return taken

    with site.running("serve", "--port", "0"), ThreadPoolExecutor(count) as pool:
        site.catch_up()
        port = int(re.search(r"127\.0\.0\.1:(\d+)", (site.folder / "log").read_text())[1])
        results, began, waits = pool.map(browse, range(count)), time.perf_counter(), []
        try:
            while site.waiting:
                time.sleep(1)
                dropped = time.perf_counter()
                site.drop()
                site.catch_up()
                waits.append(time.perf_counter() - dropped)
        finally:
            stop.set()
        ms, errors = np.concatenate(list(results)).T
    row = {
        "Requests": len(ms),
        "Per second": len(ms) / (time.perf_counter() - began),
        "Errors": int(errors.sum()),
    }
    row |= {"Median, ms": float(np.median(ms)), "99%, ms": float(np.quantile(ms, 0.99))}
    print_table(
        [row | {"New forecasts": len(site.forecasts()) - 1, "Slowest, s": max(waits)}],
        title=f"{count} clients without a pause",
    )


def main():
    parts = {part.__name__: part for part in (latency, memory, faults, clients)}
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--model", default="lagrangian")
    parser.add_argument(
        "--small-disk", type=Path, help="an empty file system of 32 to 128 MB, which gets filled"
    )
    given = parser.parse_args()
    if given.small_disk and shutil.disk_usage(given.small_disk).total > 128 << 20:
        parser.error("that disk is not small, and it would be filled")
    logging.disable(logging.WARNING)
    for name in given.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](given, folder)


if __name__ == "__main__":
    main()
