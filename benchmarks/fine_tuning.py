"""lagrangian against the recurrent models on each hourly set, given the same minutes on one core each.

lagrangian starts from weights that never saw the set. Make them first, for each entry of STARTS:
python scripts/train_lagrangian.py hourly --from lagrangian-radar --without SETS --output STARTS/without-SETS
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

import rainahead
from benchmarks.hourly import SETS, THRESHOLD
from benchmarks.measure import arguments, print_table
from rainahead.data.splits import split_records

# ERA5-Land over India is derived from the ERA5 that covers Telangana, so they leave together.
STARTS = {
    "india": "without-india-telangana",
    "telangana": "without-india-telangana",
    "france": "without-france",
    "iowa": "without-iowa",
}
# Per label: the model, and its share of the minutes.
ENTRANTS = {
    "convlstm": ("convlstm", 1),
    "convgru": ("convgru", 1),
    "lagrangian": ("lagrangian", 1),
    "lagrangian, a tenth of the time": ("lagrangian", 0.1),
    "lagrangian, untrained": ("lagrangian", 0),
}


def run(data_set, label, options):
    import lightning_fabric  # noqa: F401 (loading libraries is not training)
    import torch._dynamo  # noqa: F401

    name, share = ENTRANTS[label]
    record = rainahead.read(options.data / "hourly" / SETS[data_set][0]).load()
    start = options.starts / STARTS[data_set]
    if share:
        own = {"start_from": start} if name == "lagrangian" else {}
        model = rainahead.train(record, name, minutes=options.minutes * share, device="cpu", **own)
        scores, last = pd.DataFrame(model.provenance.scores), model.provenance.curves[-1]
    else:
        test = split_records([record], lead=pd.Timedelta("3h"), history=pd.Timedelta("2D")).test
        scores, last = rainahead.verify(test, {name: start}), {"step": 0, "minutes": 0.0}
    overall = (scores[["record", "lead", "season"]] == "all").all(axis=1) & (scores["model"] == name)
    values = (
        scores[overall & (scores["threshold"].fillna(THRESHOLD) == THRESHOLD)]
        .groupby("score")["value"]
        .first()
    )
    return {
        "Set": data_set,
        "Model": label,
        "Seconds": 60 * last["minutes"],
        "Steps": int(last["step"]),
        "RMSE": values["rmse"],
        "CSI": values["csi"],
    }


def main():
    parser = arguments(__doc__)
    parser.add_argument("--starts", type=Path, required=True, help="the folder of the starting weights")
    parser.add_argument("--minutes", type=float, default=1.5)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as workers:
        jobs = [workers.submit(run, data_set, label, options) for label in ENTRANTS for data_set in STARTS]
        table = pd.DataFrame([job.result() for job in jobs]).sort_values("Set", kind="stable")
    recurrent = table[table["Model"].str.startswith("conv")].groupby("Set")
    for score, best in (("RMSE", recurrent["RMSE"].min()), ("CSI", recurrent["CSI"].max())):
        table[f"{score} against the better recurrent"] = (table[score] / table["Set"].map(best) - 1).map(
            "{:+.1%}".format
        )
    print_table(table, title="The last 15% of each set, leads of 1 to 3 h, events at 0.5 mm/h")


if __name__ == "__main__":
    main()
