"""The grid paper's results table on each hourly set, by time split, with extrapolation added.

Each job trains one model into its own folder under --models, and is skipped once it has finished.
The tables are printed from those folders; with --tables, nothing is trained.
"""

import json
import math
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import pandas as pd

import rainahead
from benchmarks.measure import arguments, print_table

SETS = {
    "india": ("era5land-india-2021-2023.nc", {"steps": 2500, "minutes": 2.5}),
    "telangana": ("era5-telangana", {"steps": 700, "minutes": 0.8}),
    "france": ("era5-france", {"steps": 500, "minutes": 0.7}),
    "iowa": ("stage4-iowa.nc", {"steps": 400, "minutes": 0.7}),
}
"""The path under hourly/, and the budget: steps, with a cap in minutes that suits a GPU."""
MODELS = {
    "convlstm": {"model": "convlstm", "batch": 32, "losses": "mse"},
    "convgru": {"model": "convgru", "batch": 32, "losses": "mse"},
    "convgru-spatial": {"model": "convgru", "batch": 32, "losses": "mse,spatial", "combine": "normalised"},
    "transformer": {"model": "transformer", "batch": 32, "losses": "mse"},
    "gan": {"model": "gan", "batch": 32},
}
"""Options of rainahead.train. A new entry is trained on every set."""
SEEDED_SET, SEEDS = "telangana", (0, 1, 2)
SHOWCASE = ("india", "convgru-spatial")
"""It is also trained on the paper's random split, and shown lead by lead."""

BASELINES = ("persistence", "extrapolation")
SCORES = {"rmse": "RMSE", "uncentred_correlation": "Correlation", "csi": "CSI", "far": "FAR", "pod": "POD"}
THRESHOLD = 0.5
PAPER = {
    "persistence": (0.394, 0.621, 0.411, 0.411, 0.575),
    "convlstm": (0.303, 0.743, 0.491, 0.307, 0.627),
    "convgru": (0.305, 0.743, 0.500, 0.303, 0.639),
    "convgru-spatial": (0.299, 0.753, 0.507, 0.299, 0.647),
}
RESULT = "result.json"


@dataclass(frozen=True)
class Job:
    data_set: str
    label: str
    seed: int = 0
    split: str = "time"

    @property
    def name(self):
        return f"{self.data_set}_{self.label}_{self.split}_{self.seed}"


def list_jobs():
    """The longest first, so that workers finish together."""
    jobs = [Job(*SHOWCASE, split="paper")]
    for data_set in SETS:
        seeds = SEEDS if data_set == SEEDED_SET else SEEDS[:1]
        jobs += [Job(data_set, label, seed) for label in reversed(MODELS) for seed in seeds]
    return jobs


def run_job(job, data, models, overrides):
    path, budget = SETS[job.data_set]
    folder, start = models / job.name, time.perf_counter()
    record = rainahead.read(data / "hourly" / path).load()
    options = budget | MODELS[job.label] | overrides
    model = rainahead.train(record, output=folder, seed=job.seed, split=job.split, **options)
    scores = pd.read_csv(folder / "scores.csv", dtype={"lead": str})
    scores = scores[
        (scores["season"] == "all") & (scores["record"] == "all") & scores["score"].isin(list(SCORES))
    ]
    scores = scores[scores["threshold"].isna() | (scores["threshold"] == THRESHOLD)]
    scores = scores.replace({"model": {model.name: job.label}})
    result = {
        "steps": int(model.provenance.curves[-1]["step"]),
        "training_seconds": 60 * model.provenance.curves[-1]["minutes"],
        "seconds": time.perf_counter() - start,
        "parameters": count_parameters(folder),
        "activations_mb": activations_per_window(model, options, record["rain"].shape[1:]),
        "scores": json.loads(
            scores[["model", "score", "lead", "value", "lower", "upper"]].to_json(orient="records")
        ),
    }
    (folder / RESULT).write_text(json.dumps(result))
    return result


def count_parameters(folder):
    from safetensors.numpy import load_file

    return sum(array.size for path in folder.glob("*.safetensors") for array in load_file(path).values())


def activations_per_window(model, options, cells):
    """Kept for the backward pass, for one window of the whole grid in float32; discriminators included."""
    import torch

    from benchmarks.training_step import activation_megabytes
    from rainahead.models.grid.networks.model import NetworkModel

    if not isinstance(model, NetworkModel):
        return math.nan
    settings = model.settings_type.parse(**{name: options[name] for name in options if name != "model"})
    trainee, shape = model.trainee(settings).cpu().train(), model.network.shape
    one, two = (
        activation_megabytes(
            lambda size=size: model.losses(
                trainee,
                (
                    torch.rand(size, shape.history, shape.inputs, *cells),
                    torch.rand(size, shape.steps, *cells),
                ),
                settings,
            )
        )
        for size in (1, 2)
    )
    return two - one  # which leaves out the weights


def run_jobs(jobs, options):
    overrides = {
        name: getattr(options, name) for name in ("device", "steps", "minutes") if getattr(options, name)
    }
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, str(max(1, os.cpu_count() // options.workers)))
    failed = []
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as workers:
        running = {workers.submit(run_job, job, options.data, options.models, overrides): job for job in jobs}
        for future in as_completed(running):
            name = running[future].name
            if error := future.exception():
                failed.append(name)
                print(f"{name} failed: {error!r} {error.__cause__ or ''}", flush=True)
            else:
                result = future.result()
                print(f"{name}: {result['steps']} steps, {result['seconds']:.0f} s in all", flush=True)
    return failed


def scores_of(result, model, lead="all"):
    rows = [row for row in result["scores"] if row["model"] == model and row["lead"] == lead]
    values = {row["score"]: row["value"] for row in rows}
    return {title: math.nan if values[name] is None else values[name] for name, title in SCORES.items()}


def gains(scores, persistence):
    return {
        f"{title} against persistence": f"{scores[title] / persistence[title] - 1:+.0%}"
        if persistence[title] > 0
        else ""
        for title in ("RMSE", "CSI")
    }


def scores_and_gains(result, model):
    return scores_of(result, model) | gains(scores_of(result, model), scores_of(result, "persistence"))


def print_set(data_set, results):
    found = {label: results[job] for label in MODELS if (job := Job(data_set, label)) in results}
    if not found:
        return
    rows = [{"Model": name} | scores_and_gains(next(iter(found.values())), name) for name in BASELINES]
    for label, result in found.items():
        costs = {
            "Steps": str(result["steps"]),
            "Parameters": f"{result['parameters']:,}",
            "Activations a window, MB": result["activations_mb"],
        }
        rows.append({"Model": label} | scores_and_gains(result, label) | costs)
    print_table(rows, title=f"{data_set}: the last 15%, leads of 1 to 3 h, events at {THRESHOLD} mm/h")


def print_seeds(results):
    rows = []
    for label in MODELS:
        runs = [
            scores_of(results[job], label)
            for seed in SEEDS
            if (job := Job(SEEDED_SET, label, seed)) in results
        ]
        if len(runs) > 1:
            spans = {
                title: f"{values.min():.3f} to {values.max():.3f}"
                for title, values in pd.DataFrame(runs).items()
            }
            rows.append({"Model": label, "Seeds": len(runs)} | spans)
    if rows:
        print_table(rows, title=f"{SEEDED_SET}: lowest and highest over seeds")


def print_showcase(results):
    data_set, label = SHOWCASE
    found = {
        split: results[job] for split in ("time", "paper") if (job := Job(*SHOWCASE, split=split)) in results
    }
    if "time" in found:
        leads = dict.fromkeys(row["lead"] for row in found["time"]["scores"] if row["lead"] != "all")
        rows = [{"Lead": lead} | scores_of(found["time"], label, lead) for lead in leads]
        print_table(rows, title=f"{data_set}: {label} by lead")
    if len(found) == 2:
        rows = [
            {"Split": split, "Model": model} | scores_and_gains(result, model)
            for split, result in found.items()
            for model in ("persistence", label)
        ]
        print_table(
            rows, title=f"{data_set}: the paper's random split. Its test hours differ, so compare the gains"
        )


def print_tables(models):
    results = {
        job: json.loads(path.read_text())
        for job in list_jobs()
        if (path := models / job.name / RESULT).exists()
    }
    for data_set in SETS:
        print_set(data_set, results)
    print_seeds(results)
    print_showcase(results)
    paper = {name: dict(zip(SCORES.values(), values, strict=True)) for name, values in PAPER.items()}
    rows = [{"Model": name} | scores | gains(scores, paper["persistence"]) for name, scores in paper.items()]
    print_table(rows, title="As published by the paper, on its own data (not used here) and its random split")


def main():
    parser = arguments(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="the folder for models and their scores")
    parser.add_argument("--workers", type=int, default=1, help="jobs at a time")
    parser.add_argument("--device", help="cpu, cuda or mps")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of job names, like india or iowa_gan")
    parser.add_argument("--steps", type=int, help="in place of each set's own")
    parser.add_argument("--minutes", type=float, help="in place of each set's cap; raise it on a CPU")
    parser.add_argument("--tables", action="store_true", help="train nothing")
    options = parser.parse_args()
    jobs = [job for job in list_jobs() if any(fnmatch(job.name, f"*{part}*") for part in options.only)]
    jobs = [job for job in jobs if not (options.models / job.name / RESULT).exists()]
    failed = [] if options.tables else run_jobs(jobs, options)
    print_tables(options.models)
    if failed:
        raise SystemExit(f"These jobs failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
