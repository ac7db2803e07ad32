"""Our water vapour against the providers' own, from their delays."""

import numpy as np
import pandas as pd

import rainahead
from benchmarks.measure import arguments, print_table

TUCSON = {"latitude": 32.23, "longitude": -110.95, "height": 750}


def agreement(name, ours, theirs):
    error = pd.Series(np.ravel(ours) - np.ravel(theirs)).dropna().astype(float)
    return {
        "Against": name,
        "Values": len(error),
        "Bias (mm)": error.mean(),
        "RMS (mm)": np.sqrt((error**2).mean()),
        "Largest (mm)": error.abs().max(),
    }


def main():
    data = arguments(__doc__).parse_args().data
    nevada = rainahead.read(data / "formats/gnss/ABMF.2008.246.trop")
    tucson = rainahead.read(data / "stations/tucson.csv.gz")
    rows = [
        agreement(name, rainahead.read(record.drop_vars("pwv"), **place)["pwv"], record["pwv"])
        for name, record, place in (
            ("NGL, ABMF: from its wet delay and mean temperature", nevada, {"station": "ABMF"}),
            ("SuomiNet, Tucson: from total delay, pressure and temperature", tucson, TUCSON),
        )
    ]
    print_table(rows)


if __name__ == "__main__":
    main()
