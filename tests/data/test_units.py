import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainahead.data.units import linear_units, rain_units


@pytest.mark.parametrize(
    ("text", "mm_per_hour"),
    [
        *((text, 1) for text in ("mm/h", "MM/HR", "mm h-1", "mm.h-1", "mm h^-1", "mm h⁻¹", "mm per hour")),
        *((text, 3600) for text in ("kg m-2 s-1", "kg m**-2 s**-1", "kg/m2/s", "mm/s")),
        *((text, 6) for text in ("mm", "[mm]", "kg m-2", "l/m²", "mm/10min")),
        *((text, 0.6) for text in ("0.1mm", "0,1 mm", "1/10 mm")),
        ("m", 6000),
        ("in/hr", 25.4),
        ("mm/day", 1 / 24),
    ],
)
def test_spellings_of_rain_over_ten_minutes(text, mm_per_hour):
    assert rain_units(text).to_mm_per_hour(pd.Timedelta("10min")) == pytest.approx(mm_per_hour)


@pytest.mark.parametrize("text", ["", "K", "1", "%", "mm/0min", "0mm", "mm6 m-3"])
def test_other_units_are_not_rain(text):
    assert rain_units(text) is None


@pytest.mark.parametrize(
    ("text", "variable", "value", "ours"),
    [
        ("°C", "temperature", 20, 293.15),
        ("degF", "temperature", 32, 273.15),
        ("hPa", "pressure", 1000, 100_000),
        ("(0 - 1)", "cloud_cover", 0.5, 0.5),
        ("%", "cloud_cover", 50, 0.5),
        ("km/h", "wind_u", 36, 10),
        ("m", "ztd", 2.4, 2400),
    ],
)
def test_other_variables(text, variable, value, ours):
    scale, offset = linear_units(text, variable)
    assert value * scale + offset == pytest.approx(ours)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"0159./e-* ²٣", "mm", "h", "min", "kg", "dBZ"])).map("".join))
def test_any_text_gives_a_positive_scale_or_nothing(text):
    units = rain_units(text)
    assert units is None or 0 < units.scale < 1e30
