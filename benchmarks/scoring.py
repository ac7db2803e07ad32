"""The full set of scores for 20 members and 12 steps on 640 x 640 cells, beside pysteps and `scores`."""

import warnings

import numpy as np
import pandas as pd
import scores
import scores.spatial
import xarray as xr
from pysteps import verification
from pysteps.utils.spectral import rapsd
from scipy import fft

import rainahead
from benchmarks.measure import arguments, print_table, side_by_side
from rainahead.scores.events import least_value
from rainahead.scores.measures import DIAGRAMS, SCORES
from rainahead.scores.sums import Outlook, Truth, sums_of
from rainahead.scores.table import Key, Layout, tabulate

SIZE, MEMBERS, STEPS, HISTORY = 640, 20, 12, 6
THRESHOLDS, SCALES = (0.5, 2.0, 8.0), (5, 15)
# Just below the thresholds, so that the peers' `>` finds the same events as our `>=`.
LIMITS = least_value(THRESHOLDS).tolist()


def real_case(data):
    """Finnish radar. The members are its extrapolation, each shifted and scaled at random."""
    record = rainahead.read(data / "radar/train/finland-20160928.nc")
    record = record.isel(time=slice(HISTORY + STEPS), y=slice(450, 450 + SIZE), x=slice(60, 60 + SIZE))
    record = record.load().fillna(0)
    moved = rainahead.forecast(record, "extrapolation", at=record["time"].values[HISTORY - 1], lead="60min")
    best, random = moved["rain"].fillna(0).values, np.random.default_rng(0)
    members = np.empty((MEMBERS, *best.shape), np.float32)
    for member in members:
        drift, factor = random.normal(0, 1.5, 2), random.lognormal(0, 0.4)
        for step in range(STEPS):
            member[step] = factor * np.roll(best[step], np.rint(drift * (step + 1)).astype(int), (0, 1))
    return record["rain"].values[HISTORY:], members


def each_lead(observed, members):
    """What every tool is handed: the observation, and the best value, mean, probabilities and members."""
    for step in range(len(observed)):
        own = np.ascontiguousarray(members[:, step])
        chances = np.stack([(own >= limit).mean(axis=0, dtype=np.float32) for limit in LIMITS])
        yield observed[step], own[0], own.mean(axis=0), chances, own


def by_rainahead(leads):
    sums = {}
    for step, (observed, best, mean, chances, members) in enumerate(leads):
        truth = Truth(observed[None], ~np.isnan(observed[None]), THRESHOLDS, SCALES)
        outlook = Outlook(best[None], mean[None], chances[:, None], members[:, None])
        sums[Key("model", "rain", 0, 5.0 * (step + 1), 0)] = sums_of(outlook, truth)
    layout = Layout({("model", "rain"): {}}, {"rain": THRESHOLDS}, SCALES, ["0"], "model")
    table = tabulate(sums, layout, SCORES + DIAGRAMS, resamples=0, seed=0)
    last = table[table["lead_minutes"] == table["lead_minutes"].max()].groupby("score")["value"].first()
    return {"RMSE": last["rmse"], "CSI": last["csi"], "FSS": last["fss"]}


def by_pysteps(leads):
    for observed, best, mean, chances, members in leads:
        amounts = verification.det_cont_fct(mean, observed, ["RMSE", "MSE", "MAE", "ME", "RV", "corr_p"])
        events = [verification.det_cat_fct(best, observed, limit) for limit in LIMITS]
        fractions = [verification.fss(best, observed, limit, scale) for limit in LIMITS for scale in SCALES]
        for chance, limit in zip(chances, LIMITS, strict=True):
            verification.reldiag(chance, observed, limit)
            verification.ROC_curve(chance, observed, limit, compute_area=True)
        verification.CRPS(members, observed)
        verification.rankhist(members, observed, X_min=0.01)
        for field in (observed, best, *members[:2]):
            rapsd(field, fft_method=fft)
    return {"RMSE": amounts["RMSE"], "CSI": events[0]["CSI"], "FSS": fractions[0]}


def by_scores(leads):
    continuous, probability = scores.continuous, scores.probability
    for *maps, chances, members in leads:
        observed, best, mean = (xr.DataArray(field, dims=("y", "x")) for field in maps)
        ensemble = xr.DataArray(members, dims=("member", "y", "x"))
        rmse = continuous.rmse(mean, observed)
        for score in (continuous.mae, continuous.additive_bias, continuous.correlation.pearsonr):
            score(mean, observed)
        csi, fractions = [], []
        for chance, limit in zip(chances, LIMITS, strict=True):
            came, stated = (observed >= limit).astype(np.float32), xr.DataArray(chance, dims=("y", "x"))
            table = scores.categorical.BinaryContingencyManager(best >= limit, came).transform()
            csi.append(table.critical_success_index())
            table.probability_of_detection(), table.false_alarm_ratio(), table.equitable_threat_score()
            fractions += [
                scores.spatial.fss_2d_single_field(
                    maps[1], maps[0], event_threshold=limit, window_size=(scale, scale), zero_padding=True
                )
                for scale in SCALES
            ]
            probability.brier_score(stated, came, check_args=False)
            probability.roc_curve_data(stated, came, np.linspace(0, 1, 11), check_args=False)
        probability.crps_for_ensemble(ensemble, observed, "member", method="fair")
        probability.rank_histogram(ensemble, observed, "member")
    return {"RMSE": rmse.item(), "CSI": csi[0].item(), "FSS": fractions[0]}


def main():
    parser = arguments(__doc__)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--all-wet", action="store_true", help="add rain to every cell: our slowest case")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    observed, members = real_case(options.data)
    if options.all_wet:
        observed, members = observed + np.float32(0.55), members + np.float32(0.55)
    leads, results = list(each_lead(observed, members)), {}
    tools = {"Rainahead": by_rainahead, "pysteps": by_pysteps, "scores": by_scores}
    for tool in tools.values():
        tool([tuple(field[..., :64, :64] for field in leads[0])])
    calls = {name: lambda name=name: results.update({name: tools[name](leads)}) for name in tools}
    seconds = pd.Series(side_by_side(calls, repeats=options.repeats, warm_up=False))
    wet = ((members > 0).any(axis=0) | (observed > 0)).mean()
    print_table(
        [
            {"Tool": name, "Seconds": taken, "Times ours": taken / seconds["Rainahead"]}
            | {f"{score} at 1 h": float(value) for score, value in results[name].items()}
            for name, taken in seconds.items()
        ],
        title=f"{wet:.0%} of the cells have rain in the observation or in a member.",
    )


if __name__ == "__main__":
    main()
