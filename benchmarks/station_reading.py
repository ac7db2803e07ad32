"""Reading station tables, against what a user would write with pandas."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import rainahead
from benchmarks.measure import arguments, print_table, side_by_side


def with_pandas(path, layout, date_format):
    table = pd.read_csv(path, **layout)
    table["time"] = pd.to_datetime(table["time"], format=date_format, utc=True).dt.tz_localize(None)
    if "station" in table:
        return table.set_index(["time", "station"]).to_xarray()
    return table.set_index("time").resample("10min", closed="right", label="right").mean().to_xarray()


def tables(lyngby):
    """Each with its layout and date format. All hold Lyngby's values."""
    iso, comma = "%Y-%m-%dT%H:%M:%SZ", {}
    yield "3.7 years, every 10 minutes", lyngby, comma, iso
    yield (
        "The same, with `;`, decimal commas, day first",
        lyngby,
        {"sep": ";", "decimal": ","},
        "%d.%m.%Y %H:%M",
    )
    yield (
        "10 days, every 5 s",
        lyngby.assign(time=pd.date_range("2024", periods=len(lyngby), freq="5s")),
        comma,
        iso,
    )
    network = lyngby.iloc[np.arange(432_000) % len(lyngby)].assign(
        time=pd.date_range("2024", periods=432, freq="10min").repeat(1000),
        station=np.tile([f"S{number}" for number in range(1000)], 432),
    )
    yield "1,000 stations, 3 days", network, comma, iso


def main():
    lyngby = pd.read_csv(arguments(__doc__).parse_args().data / "stations/lyngby.csv.gz")
    lyngby["time"] = pd.to_datetime(lyngby["time"].str[:-1])
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table, layout, date_format in tables(lyngby):
            table.to_csv(path, index=False, date_format=date_format, **layout)
            parsed_as = "ISO8601" if date_format.endswith("Z") else date_format
            seconds = side_by_side(
                {
                    "Rainahead (s)": lambda: rainahead.read(path, timezone="UTC"),
                    "pandas (s)": lambda layout=layout, parsed_as=parsed_as: with_pandas(
                        path, layout, parsed_as
                    ),
                },
                repeats=3,
                clock=time.process_time,
            )
            ratio = seconds["pandas (s)"] / seconds["Rainahead (s)"]
            rows.append({"Table": name, "Rows": len(table), **seconds, "pandas / Rainahead": ratio})
    print_table(rows, digits=2)


if __name__ == "__main__":
    main()
