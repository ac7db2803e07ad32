"""What the benchmarks share: their arguments, timing side by side, and tables."""

import argparse
import statistics
import time
from pathlib import Path

import pandas as pd


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    return parser


def side_by_side(calls, *, repeats=5, warm_up=True, clock=time.perf_counter):
    """Median seconds of each named call. They take turns, so that a noisy spell hits all alike."""
    seconds = {name: [] for name in calls}
    for _ in range(repeats + warm_up):
        for name, call in calls.items():
            start = clock()
            call()
            seconds[name].append(clock() - start)
    return {name: statistics.median(taken[warm_up:]) for name, taken in seconds.items()}


def print_table(rows, *, title=None, digits=3):
    """A list of dicts, or a DataFrame, as a Markdown table."""
    table = pd.DataFrame(rows).map(lambda cell: _as_text(cell, digits))
    lines = [[str(name) for name in table.columns], ["---"] * table.shape[1], *table.to_numpy()]
    print(f"\n{title}\n" if title else "")
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)


def _as_text(cell, digits):
    if not isinstance(cell, float):
        return str(cell)
    if pd.isna(cell):
        return ""
    return f"{cell:.0f}" if abs(cell) >= 10**digits else f"{cell:#.{digits}g}".rstrip(".")
