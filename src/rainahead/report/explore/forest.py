"""The station paper's forest, which estimates the rain of the moment: scored on later data, never saved."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance

from rainahead.data.windows import GAUGE
from rainahead.report.explore.dependence import lag_name
from rainahead.report.explore.sampling import Draw

TREES, DEPTHS = 40, range(13, 21)
_MOST_CURVES, _CURVE_POINTS, _CURVE_ROWS = 6, 15, 400
_LEAST_ROWS = 20


@dataclass(frozen=True)
class Forest:
    test_from: pd.Timestamp
    depths: pd.DataFrame
    """R2, MAE and MSE at each depth, on the training and the test part."""
    importances: pd.DataFrame
    partial_dependence: pd.DataFrame
    estimates: pd.DataFrame
    """Observed and estimated rain in each row, by part."""


def grow_forest(sample: Draw, *, seed: int) -> Forest | None:
    """None if the training part has no rain to learn from."""
    rain, is_training = sample.now["rain"].to_numpy(), sample.is_training
    inputs = _inputs(sample)
    inputs = inputs.loc[:, inputs[is_training].nunique() > 1]
    if (
        min(is_training.sum(), (~is_training).sum()) < _LEAST_ROWS
        or inputs.empty
        or not np.ptp(rain[is_training])
    ):
        return None
    values = inputs.to_numpy(np.float32)
    forest = RandomForestRegressor(TREES, max_depth=DEPTHS[-1], random_state=seed, n_jobs=-1)
    forest.fit(values[is_training], rain[is_training]).set_params(n_jobs=1)
    estimates = estimates_by_depth(forest, values)
    parts = {"train": is_training, "test": ~is_training}
    depths = [
        {"depth": depth, "part": part, **_scores(rain[rows], estimate[rows])}
        for depth, estimate in estimates.items()
        for part, rows in parts.items()
    ]
    shuffled = permutation_importance(
        forest,
        values[~is_training],
        rain[~is_training],
        scoring="neg_mean_squared_error",
        n_repeats=2,
        random_state=seed,
    )
    importances = pd.DataFrame(
        {
            "variable": inputs.columns,
            "impurity": forest.feature_importances_,
            "test_mse_rise": shuffled.importances_mean,
        }
    ).sort_values("impurity", ascending=False)
    return Forest(
        test_from=sample.times[~is_training][0],
        depths=pd.DataFrame(depths),
        importances=importances.reset_index(drop=True),
        partial_dependence=_curves(forest, values[is_training], importances["variable"].iloc[:_MOST_CURVES]),
        estimates=pd.DataFrame(
            {
                "part": np.where(is_training, "train", "test"),
                "observed": rain,
                "estimated": estimates[DEPTHS[-1]],
            }
        ),
    )


def estimates_by_depth(forest: RandomForestRegressor, values: np.ndarray) -> dict[int, np.ndarray]:
    """A tree cut off at a depth is the tree that would have stopped there, so one fit serves every depth."""
    sums = {depth: np.zeros(len(values)) for depth in DEPTHS}
    for estimator in forest.estimators_:
        tree, nodes = estimator.tree_, estimator.apply(values)
        splits = np.flatnonzero(tree.children_left >= 0)
        parents = np.zeros(tree.node_count, int)
        parents[tree.children_left[splits]] = parents[tree.children_right[splits]] = splits
        levels = tree.compute_node_depths() - 1
        for depth in reversed(DEPTHS):
            nodes = np.where(levels[nodes] > depth, parents[nodes], nodes)
            sums[depth] += tree.value[nodes, 0, 0]
    return {depth: total / len(forest.estimators_) for depth, total in sums.items()}


def _inputs(sample: Draw) -> pd.DataFrame:
    """Everything but the gauge, with month and hour. Where rain is all there is, earlier rain."""
    others = sample.now.drop(columns=list(GAUGE), errors="ignore")
    if others.columns.empty:
        earlier = {
            f"rain {lag_name(lag)} before": table["rain"] for lag, table in sample.by_lag.items() if lag
        }
        return pd.DataFrame(earlier, index=others.index)
    return others.assign(month=sample.times.month, hour=sample.times.hour)


def _scores(observed: np.ndarray, estimated: np.ndarray) -> dict[str, float]:
    mse, variance = np.mean((estimated - observed) ** 2), observed.var()
    return {
        "r2": 1 - mse / variance if variance else np.nan,
        "mae": np.abs(estimated - observed).mean(),
        "mse": mse,
    }


def _curves(forest: RandomForestRegressor, values: np.ndarray, names: pd.Series) -> pd.DataFrame:
    """The mean estimate as one input runs through its range. `names` is indexed by the inputs' positions."""
    rows, curves = values[:: max(1, len(values) // _CURVE_ROWS)], []
    for position, name in names.items():
        low, high = np.nanquantile(values[:, position], [0.005, 0.995])
        points = np.unique(np.linspace(low, high, _CURVE_POINTS))
        varied = np.tile(rows, (len(points), 1))
        varied[:, position] = np.repeat(points, len(rows))
        rain = forest.predict(varied).reshape(len(points), -1).mean(axis=1)
        curves.append(pd.DataFrame({"variable": name, "value": points, "rain": rain}))
    return pd.concat(curves, ignore_index=True)
