import numpy as np
import pandas as pd
import pytest

import rainahead
from rainahead.physics import water_vapour


def test_wet_delay_gives_the_nevada_laboratorys_water_vapour():
    assert water_vapour.precipitable_water_mm(366.7, mean_temperature_k=286.7) == pytest.approx(
        59.91, abs=0.1
    )


def test_hydrostatic_delay_takes_the_height_in_kilometres():
    assert water_vapour.hydrostatic_delay_mm(1e5, latitude_deg=45, height_m=0) == pytest.approx(2276.8)
    assert water_vapour.hydrostatic_delay_mm(1e5, latitude_deg=45, height_m=1000) == pytest.approx(
        2277.44, abs=0.01
    )
    assert water_vapour.hydrostatic_delay_mm(1e5, latitude_deg=0, height_m=0) == pytest.approx(
        2282.87, abs=0.01
    )


@pytest.mark.parametrize(("height_m", "pressure_pa"), [(0, 101_325), (1000, 89_875), (3000, 70_109)])
def test_standard_atmosphere(height_m, pressure_pa):
    assert water_vapour.standard_pressure_pa(height_m) == pytest.approx(pressure_pa, abs=15)


def test_humidity():
    assert water_vapour.saturation_vapour_pressure_pa(293.15) == pytest.approx(2339, rel=0.005)
    assert water_vapour.relative_humidity(293.15, 283.15) == pytest.approx(52.5, abs=0.2)


def test_tucsons_own_water_vapour_comes_back_from_its_delays(real_data):
    table = pd.read_csv(real_data / "stations" / "tucson.csv.gz")
    ours = rainahead.read(table.drop(columns="pwv_mm"), latitude=32.23, longitude=-110.95, height=750)
    error = ours["pwv"].values[:, 0] - table["pwv_mm"]
    assert error.count() > 60_000
    assert np.sqrt((error**2).mean()) < 0.5
