import numpy as np
import pytest
import xarray as xr
from generated import drifting_grid, stormy_stations
from made_up import BERN, POLAR, UTM, grid_forecast, placed, station_forecast
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

from rainahead import RainaheadError, write
from rainahead.report.charts import chart
from rainahead.report.coastlines import outlines
from rainahead.report.maps import DRY, NOT_SEEN, draw_rain, height_over_width, palette
from rainahead.report.pictures import sheet


def field_of(values, y, x, units="m"):
    return xr.DataArray(np.float32(values), {"y": ("y", y), "x": ("x", x, {"units": units})})


@pytest.mark.parametrize("x", [[0, 1, 2], [0, 1, 5]], ids=["even", "uneven"])
def test_each_cell_has_its_colour_in_its_place(x):
    canvas = FigureCanvasAgg(Figure())
    axes = canvas.figure.subplots()
    draw_rain(axes, field_of([[np.nan, 0, 0.1], [7.9, 8, 500]], [1, 0], x))
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1] / 255
    spots = axes.transData.transform([(column, row) for row in (1, 0) for column in x]).astype(int)
    colours = [to_hex(pixels[row, column]) for column, row in spots]
    assert colours == [NOT_SEEN, DRY, "#d3ecf7", "#173f94", "#f9cf2e", "#7a0a5c"]


def test_degrees_of_longitude_narrow_with_latitude():
    assert height_over_width(
        field_of(np.zeros((2, 2)), [60.5, 59.5], [0, 1], "degrees_east")
    ) == pytest.approx(2)


@pytest.mark.parametrize("place", [UTM, POLAR])
def test_lake_neuchatel_lies_west_of_bern(place):
    grid = placed(drifting_grid(3), place)
    offsets = outlines(grid)["coasts"] - [grid["x"].values[20], grid["y"].values[10]]
    west, north = offsets[np.nanargmin(np.hypot(*offsets.T))] * [-1e-3, 1e-3]
    assert 15 < np.hypot(west, north) < 36
    assert outlines(drifting_grid(3)) == {}


def test_coasts_run_on_across_the_date_line():
    x = (np.arange(170.0, 190) + 180) % 360 - 180
    coasts = outlines(field_of(np.zeros((2, 20)), [72, 60], x, "degrees_east").coords.to_dataset())["coasts"]
    assert np.nanmin(coasts[:, 0]) < 172 and np.nanmax(coasts[:, 0]) > 188
    assert np.nanmax(np.abs(np.diff(coasts[:, 0]))) < 3


def test_the_sheet_shows_best_map_chances_and_members():
    figure = sheet(grid_forecast(), placed(drifting_grid(4))["rain"])
    maps = [axes for axes in figure.axes if axes.images]
    assert [axes.get_title() for axes in maps[:3]] == [
        *("02:15 CEST, observed", "02:25 CEST, +10min", "02:35 CEST, +20min")
    ]
    assert [axes.get_ylabel() for axes in maps[::3]] == [
        *(
            "rain",
            "chance of rain ≥ 0.5 mm/h",
            "chance of rain ≥ 8 mm/h",
            "rain, member 0",
            "rain, member 1",
        )
    ]
    np.testing.assert_array_equal(maps[2].images[0].get_array().filled(np.nan), grid_forecast()["rain"][-1])


def test_the_animation_runs_from_the_past_and_shows_no_later_observation(tmp_path):
    write(grid_forecast(members=0), tmp_path / "f.gif", observations=placed(drifting_grid(8)), point=BERN)
    with Image.open(tmp_path / "f.gif") as animation:
        frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(animation)]
    assert len(frames) == 4 + 4
    grey = [int((frame == palette()[1]).all(axis=-1).sum()) for frame in frames]
    assert min(grey[4:]) > max(grey[:4]) + 5000
    assert (frames[-1] == palette()[5]).all(axis=-1).sum() > 1000


def test_observations_of_another_place_are_refused(tmp_path):
    with pytest.raises(RainaheadError, match="own place"):
        write(grid_forecast(), tmp_path / "f.png", observations=drifting_grid(4))


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_odd_forecasts_can_be_drawn(tmp_path, suffix):
    thin = grid_forecast(None, variables="total", members=0).isel(y=[0], time=[0]) * np.nan
    write(thin, tmp_path / f"f{suffix}", observations=drifting_grid(4).isel(y=[0]))
    with Image.open(tmp_path / f"f{suffix}") as picture:
        assert picture.format == suffix[1:].upper()


def test_a_chart_shades_what_is_unknown_and_keeps_names_as_text(tmp_path):
    forecast = station_forecast([r"$\nonsense$"], variables="total")
    forecast["total"][1] = np.nan
    (axes,) = chart(forecast).axes
    assert [text.get_text() for text in axes.get_legend().texts] == ["best value", "unknown"]
    write(
        forecast,
        tmp_path / "f.png",
        observations=stormy_stations(1).assign_coords(station=forecast["station"]),
    )
    assert (tmp_path / "f.png").stat().st_size > 5000
