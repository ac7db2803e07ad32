import numpy as np
import pyproj
import pytest
import shapely
from generated import grid_of
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import BERN, POLAR, UTM, placed

from rainahead import RainaheadError
from rainahead.data.cover import cover
from rainahead.data.places import weigh
from rainahead.data.points import locate_point
from rainahead.data.towns import search_towns, towns_in, zones_at
from rainahead.formats.places.features import make_places
from rainahead.formats.places.reading import read_places

GRID = placed(grid_of(np.zeros((1, 32, 40))))


def box_of_cells(grid, top, left, bottom, right):
    """In the grid's own metres, from its north-west corner."""
    west, north = grid["x"].values[0] - 500, grid["y"].values[0] + 500
    return shapely.box(west + 1000 * left, north - 1000 * bottom, west + 1000 * right, north - 1000 * top)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(-12, 40).map(lambda n: n / 4)] * 2), min_size=3, max_size=9))
def test_cover_is_the_area_that_shapely_finds_in_each_cell(corners):
    whole = shapely.make_valid(shapely.Polygon(corners), method="structure", keep_collapsed=False)
    parts = shapely.orient_polygons(shapely.get_parts(whole.difference(shapely.Point(3, 3).buffer(1.3))))
    if not shapely.area(parts).sum():
        return
    rings, owners = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    is_side = np.diff(ring) == 0
    _, cells, covered, areas = cover(
        points[:-1][is_side], points[1:][is_side], owners[ring[1:]][is_side], (6, 7)
    )
    rows, columns = np.divmod(np.arange(42), 7)
    boxes = shapely.box(columns, rows, columns + 1, rows + 1)
    expected = shapely.area(shapely.intersection(parts[:, None], boxes)).sum(axis=0)
    np.testing.assert_allclose(np.bincount(cells, covered, 42), expected, atol=1e-5)
    np.testing.assert_allclose(areas, shapely.area(parts))


@pytest.mark.parametrize("crs", [UTM, POLAR])
def test_means_count_part_cells_and_what_is_in_view(crs):
    grid = placed(grid_of(np.zeros((1, 32, 40))), crs)
    boxes = [(5, 9.75, 6, 11), (5.4, 10.4, 5.41, 10.41), (0, -2, 4, 6), (0, -6, 4, 2), (50, 50, 51, 51)]
    weights = weigh(make_places([box_of_cells(grid, *box) for box in boxes], {}, crs=crs), grid)
    field = np.tile(np.arange(40, dtype=np.float32), (32, 1))
    field[:, 0] = np.nan
    np.testing.assert_allclose(weights.means(field), [9.8, 10, 3, np.nan, np.nan], rtol=1e-3)
    np.testing.assert_allclose(weights.in_view(weights.pick(field) > 0), [1, 1, 5 / 8, 1 / 8, 0], atol=1e-3)
    on_ground = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(weights.places.shapes[0])[0])
    assert weights.area_km2[0] == pytest.approx(on_ground / 1e6, rel=1e-3)


@pytest.mark.parametrize("first", [0.5, -179.5])
@pytest.mark.parametrize("west", [-2, 178])
def test_a_global_grid_has_no_seam_and_weighs_by_latitude(first, west):
    grid = grid_of(np.zeros((1, 90, 360))).assign_coords(
        x=("x", first + np.arange(360), {"units": "degrees_east"}), y=89.5 - np.arange(90)
    )
    east = (west + 4 + 180) % 360 - 180
    weights = weigh(read_places({"strip": shapely.box(west, 0, east, 60)}), grid)
    assert len(weights.cells) == 4 * 60
    is_north = np.tile(grid["y"].values[:, None] > 30, 360).astype(np.float32)
    assert weights.means(is_north)[0] == pytest.approx(1 - 0.5 / np.sin(np.radians(60)), abs=0.004)


def test_places_that_all_miss_the_grid_are_refused():
    with pytest.raises(RainaheadError, match=r"No place lies on the grid.*latitude 7\.44"):
        weigh(read_places([BERN[::-1]]), GRID)


@pytest.mark.parametrize(
    ("text", "position"),
    [
        ("zurich", (47.37, 8.55)),
        ("Zuerich", (47.37, 8.55)),
        ("Göteborg", (57.71, 11.97)),
        ("st. gallen", (47.42, 9.37)),
        ("Paris, France", (48.85, 2.35)),
        ("Paris, TX, USA", (33.66, -95.56)),
        ("33°52'12\"S 151°12'E", (-33.87, 151.2)),
    ],
)
def test_a_point_as_people_type_it(text, position):
    assert locate_point(text)[1] == pytest.approx(position, abs=0.01)


def test_an_ambiguous_town_lists_the_choices_unless_the_grid_settles_it():
    with pytest.raises(RainaheadError, match=r'"Paris, FR".*"Paris, TX, US"'):
        locate_point("Paris")
    with pytest.raises(RainaheadError, match=r'"Köln, DE".*"Cologne, IT"'):
        locate_point("Cologne")
    texas = placed(GRID.drop_vars("crs"), "degrees")
    texas = texas.assign_coords(x=texas["x"].copy(data=texas["x"].values - 103), y=texas["y"].values - 13)
    assert locate_point("paris", texas) == ("Paris", (33.661, -95.556))
    with pytest.raises(RainaheadError, match="No Paris lies on the grid"):
        locate_point("Paris", GRID)
    with pytest.raises(RainaheadError, match="Kongens Lyngby"):
        locate_point("Lyngby")


def test_towns_by_bounds_by_their_start_and_as_time_zones():
    swiss = (6, 45.9, 10.4, 47.7)
    assert towns_in(swiss, least_population=200_000)["name"].tolist() == ["Zürich", "Geneva"]
    assert "Suva" in towns_in((175, -20, -175, -15))["name"].tolist()
    assert search_towns("wint", swiss)["name"].iloc[0] == "Winterthur"
    assert zones_at([47.4, 0, np.nan], [8.5, -25, 0]) == ["Europe/Zurich", None, None]
