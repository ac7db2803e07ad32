"""Train grid networks on the 5-minute, 1 km training events, to score them on radar with verify."""

from pathlib import Path

import rainahead
from benchmarks.measure import arguments

NETWORKS = ("convgru", "transformer", "gan")
EVENTS = (
    "germany-20180510",
    "switzerland-20150515",
    "switzerland-20170131",
    "finland-20160928",
    "netherlands-20100826",
)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="the folder for the trained models")
    parser.add_argument("--minutes", type=float, default=2.0)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=NETWORKS)
    options = parser.parse_args()
    records = [rainahead.read(options.data / "radar" / "train" / f"{name}.nc").load() for name in EVENTS]
    for name in options.only:
        rainahead.train(
            records, name, minutes=options.minutes, batch=16, patience=0, output=options.models / name
        )


if __name__ == "__main__":
    main()
