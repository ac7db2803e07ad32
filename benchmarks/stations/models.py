"""Every station model, with and without the gauge and the water vapour."""

from benchmarks.measure import print_table
from benchmarks.stations.trials import GAUGE, POOLED, RECEIVER, Bench, without
from rainahead.models.station.lstm import PAPER_PREDICTORS

# Each network gets this many batches of 256 cases: one to five epochs, by the length of the record.
STEPS = 500
INPUTS = {"gauge": (), "no gauge": GAUGE, "gauge, no PWV": RECEIVER, "neither": (*GAUGE, *RECEIVER)}


def networks(bench, station, inputs):
    """They are trained anew for each set of inputs."""
    record = bench.records[station]
    hidden = [name for name in INPUTS[inputs] if name in record]
    predictors = [name for name in PAPER_PREDICTORS if name in record and name not in hidden]
    settings = {"label": "".join(f"-no-{name}" for name in hidden), "predictors": predictors, "steps": STEPS}
    return {name: bench.own(station, name, validations=5, **settings) for name in ("lstm", "two-step")}


def lineup(bench, station, inputs):
    """Boosted and stacked are trained once, and lose inputs."""
    models = networks(bench, station, inputs)
    if "pwv" in bench.records[station] and inputs == "gauge":
        models["pwv-threshold"] = bench.own(station, "pwv-threshold")
    for name, settings in (("boosted", {}), ("stacked", {"steps": STEPS, "targets": "total"})):
        models[name] = without(bench.own(station, name, **settings), INPUTS[inputs])
    return models


def table(bench, stations, sets):
    rows = []
    for inputs in sets:
        scores = bench.score(
            {station: lineup(bench, station, inputs) for station in stations}, hourly=True, thresholds=0.5
        )
        for model in scores.verification.models:
            if inputs != "gauge" and model in ("climatology", "pwv-threshold", "persistence"):
                continue
            rows.append(
                {"Inputs": inputs, "Model": model}
                | {name: scores.value(model, "brier_skill", name) for name in (*stations, POOLED)}
                | {title: scores.value(model, title.lower()) for title in ("CSI", "MAE", "MSE")}
                | {
                    f"R2 {quantity} {lead}": scores.value(model, "r2", quantity=quantity, lead=lead)
                    for quantity in ("total", "peak")
                    for lead in ("1h", "2h")
                }
            )
    print_table(
        rows, title="Brier skill and CSI for 0.5 mm in the next hour, then the errors of that total", digits=2
    )


if __name__ == "__main__":
    bench = Bench(__doc__)
    table(bench, ("tucson", "wuhan"), INPUTS)
    table(bench, ("lyngby", "las-cruces"), ("gauge", "no gauge"))
