"""Runs seeded histories of the watcher, and counts those in which a promise is broken."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.measure import print_table
from tests.watch_histories import History


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--real", action="store_true", help="with NetCDF files and forecasts")
    given = parser.parse_args()
    totals, broken, longest, began = Counter(), 0, 0, time.process_time()
    for seed in range(given.first, given.first + given.histories):
        with tempfile.TemporaryDirectory() as folder:
            try:
                counts = History(seed, Path(folder), is_real=given.real).run()
            except AssertionError as error:
                broken += 1
                print(f"Seed {seed}: {error}", flush=True)
                continue
        longest = max(longest, counts.pop("longest silence"))
        totals += counts
    row = {"histories": given.histories, "broken": broken, **dict(sorted(totals.items()))}
    print_table([row | {"longest silence": longest, "CPU s": round(time.process_time() - began)}])
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()
