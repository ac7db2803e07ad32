"""The rain's motion as arrows on a map."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.offsetbox import DrawingArea
from matplotlib.patches import FancyArrow
from scipy.ndimage import maximum_filter

from rainahead.data.geometry import continuous_x
from rainahead.report.labels import INK
from rainahead.report.landmarks import add_key
from rainahead.report.view import View

_KMH_PER_M_S = 3.6
_INCHES_APART = 0.45
_KEYS_KMH = (10, 20, 30, 50, 75, 100)
_KEY_POINTS = 18


def draw_motion(axes: Axes, motion: xr.Dataset, view: View) -> None:
    """Arrows of `motion_u` and `motion_v`, spread evenly over and beside the cells that are `is_wet`.

    Far from any rain the motion is not measured, but filled in.
    """
    x, y = continuous_x(motion), motion["y"].values
    axes.apply_aspect()
    counts = np.maximum(np.array(axes.bbox.size) / axes.figure.dpi / _INCHES_APART, 3).astype(int)
    columns, rows = (
        np.unique(np.abs(axis - np.linspace(*ends, 2 * count + 1)[1::2, None]).argmin(axis=1))
        for axis, ends, count in zip(
            (x, y), ((view.left, view.right), (view.bottom, view.top)), counts, strict=True
        )
    )
    u, v = (
        motion[name].transpose("y", "x").isel(y=rows, x=columns).values * _KMH_PER_M_S
        for name in ("motion_u", "motion_v")
    )
    spacing = [int(np.diff(own).max(initial=1)) for own in (rows, columns)]
    is_near_rain = maximum_filter(motion["is_wet"].transpose("y", "x").values, spacing)
    u = np.where(is_near_rain[np.ix_(rows, columns)], u, np.nan)
    if np.isnan(u).all():
        return
    fastest = np.nanmax(np.hypot(u, v), initial=0)
    key = min(_KEYS_KMH, key=lambda speed: abs(speed - 0.8 * fastest))
    size: dict[str, Any] = {"units": "inches", "scale_units": "inches", "scale": key * 72 / _KEY_POINTS}
    style: dict[str, Any] = {"color": INK, "edgecolor": "white", "linewidth": 0.3, "zorder": 2.5}
    axes.quiver(x[columns], y[rows], u, v, pivot="middle", width=0.016, headwidth=4, **size, **style)
    arrow = DrawingArea(_KEY_POINTS, 6)
    shape: dict[str, Any] = {"width": 1, "head_width": 4.5, "head_length": 5, "length_includes_head": True}
    arrow.add_artist(FancyArrow(0, 3, _KEY_POINTS, 0, color=INK, linewidth=0, **shape))
    add_key(axes, "upper left", arrow, f"{key} km/h")
