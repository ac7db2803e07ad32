"""Maps of rain and of its probability. White is dry, grey is not seen."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from rainahead.data.geometry import cell_edges, is_even, is_geographic
from rainahead.report.coastlines import outlines

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorbar import Colorbar

DRY, NOT_SEEN = "#ffffff", "#bdbdbd"
# Cool and darkening up to moderate rain, then warm and darkening: heavy rain stands out without red-green.
_RAIN_COLOURS = [
    *("#d3ecf7", "#9ccfee", "#5aa7e0", "#2a74c4", "#173f94"),
    *("#f9cf2e", "#f3861b", "#d3261f", "#7a0a5c"),
]
_CHANCE_COLOURS = ["#f3e8f7", "#e2cbee", "#cba6e0", "#ae7ecf", "#8f55b8", "#6b2f9a", "#40106b"]
_RATES = (0.1, 0.5, 1, 2, 4, 8, 16, 32, 64)
_DEPTHS = (0.1, 0.5, 1, 2, 5, 10, 20, 50, 100)
SCALES = {
    "rain": (_RATES, _RAIN_COLOURS, "rain (mm/h)"),
    "peak": (_RATES, _RAIN_COLOURS, "peak rate (mm/h)"),
    "total": (_DEPTHS, _RAIN_COLOURS, "total (mm)"),
    "amount": (_DEPTHS, _RAIN_COLOURS, "amount (mm)"),
    "probability": ((0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9), _CHANCE_COLOURS, "probability"),
}
_LINES: dict[str, dict[str, Any]] = {
    "coasts": {"color": "#333333", "linewidth": 0.5},
    "borders": {"color": "#777777", "linewidth": 0.5},
}
_MOST_CELLS_DRAWN = 1500


def draw_rain(axes: "Axes", field: xr.DataArray, *, quantity: str = "rain") -> Any:
    """Draw a (y, x) field of `rain`, `total`, `peak` or `probability` in its true shape.

    Gives the mappable, for `add_scale` and `redraw`.
    """
    from matplotlib.colors import BoundaryNorm, ListedColormap

    levels, colours, _ = SCALES[quantity]
    # A value at a level belongs to the class above it, also after rounding to float32.
    bounds = np.array(levels) * (1 - 1e-6)
    style: dict[str, Any] = {
        "cmap": ListedColormap([DRY, *colours]).with_extremes(bad=NOT_SEEN),
        "norm": BoundaryNorm(bounds, len(colours) + 1, extend="both"),
    }
    grid = field.coords.to_dataset()
    x, y = cell_edges(grid)
    mappable: Any
    if is_even(x) and is_even(y):
        mappable = axes.imshow(
            _thinned(field),
            extent=(x[0], x[-1], y[-1], y[0]),
            interpolation="nearest",
            interpolation_stage="data",
            **style,
        )
    else:
        mappable = axes.pcolormesh(x, y, field.transpose("y", "x").values, **style)
    for name, line in outlines(grid).items():
        axes.plot(*line.T, **_LINES[name])
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), xticks=[], yticks=[], aspect=_stretch(grid))
    return mappable


def redraw(mappable: Any, field: xr.DataArray) -> None:
    """Show another field of the same grid."""
    if hasattr(mappable, "set_data"):
        mappable.set_data(_thinned(field))
    else:
        mappable.set_array(field.transpose("y", "x").values)


def add_scale(
    mappable: Any, axes: "Axes | Sequence[Axes]", *, quantity: str = "rain", **layout: Any
) -> "Colorbar":
    """The labelled colour bar of `draw_rain`, beside `axes`. `layout` goes to matplotlib's colorbar."""
    levels, _, label = SCALES[quantity]
    is_chance = quantity == "probability"
    bar = mappable.figure.colorbar(
        mappable, ax=axes, extendrect=is_chance, extendfrac="auto", label=f"{label}; grey: unknown", **layout
    )
    labels = [f"{level:.0%}" if is_chance else f"{level:g}" for level in levels]
    bar.set_ticks(mappable.norm.boundaries, labels=labels)
    return bar


def height_over_width(field: xr.DataArray) -> float:
    """The shape of the map, for sizing a figure."""
    grid = field.coords.to_dataset()
    x, y = cell_edges(grid)
    return float(np.ptp(y) / np.ptp(x) * _stretch(grid))


def palette() -> np.ndarray:
    """Rows of red, green and blue: every colour of the scales, and greys for lines and text."""
    scales = [list(bytes.fromhex(colour[1:])) for colour in (DRY, NOT_SEEN, *_RAIN_COLOURS, *_CHANCE_COLOURS)]
    return np.array(scales + [[grey] * 3 for grey in range(0, 240, 16)], np.uint8)


def _stretch(grid: xr.Dataset) -> float:
    return 1 / max(np.cos(np.radians(grid["y"].values.mean())), 0.1) if is_geographic(grid) else 1.0


def _thinned(field: xr.DataArray) -> np.ndarray:
    stride = -(-max(field.shape) // _MOST_CELLS_DRAWN)
    return field.transpose("y", "x").values[::stride, ::stride]
