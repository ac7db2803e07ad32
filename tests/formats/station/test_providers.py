"""Tables in their providers' layouts, columns that may be the rain, and torn rows."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rainahead
from rainahead import RainaheadError

# Each holds 1.2 mm and 15.5 C for the step that ends at 2024-06-01 02:00 UTC, and a dry one before it.
LAYOUTS = {
    "KNMI": """# BRON: made up
# STN      LON(east)   LAT(north)     ALT(m)  NAME
# 260:         5.180       52.100       1.90  DE BILT
# YYYYMMDD = datum (YYYY=jaar,MM=maand,DD=dag);
# STN,YYYYMMDD,   HH,   DD,   FH,    T,   DR,   RH,    P,    U,    R
#
  260,20240601,    1,  990,   30,  150,    0,   -1,10100,   90,    1
  260,20240601,    2,  180,   30,  155,    7,   12,10100,   90,    1
""",
    "knmi-py": "YYYYMMDD_HH,STN,T,RH\n2024-06-01 00:00:00,260,150,0\n2024-06-01 01:00:00,260,155,12\n",
    "DWD": """STATIONS_ID;MESS_DATUM;  QN;TT_10;RWS_DAU_10;RWS_10;RWS_IND_10;eor
         44;202406010150;    3;  -999;   0;   0.00;   0;eor
         44;202406010200;    3;  15.5;  10;   1.20;   1;eor
""",
    "airport": """station,valid,tmpf,p01i,p01m,metar
ABC,2024-06-01T01:00Z,M,T,T,KABC 010100Z
ABC,2024-06-01T02:00Z,59.9,0.047244,1.2,KABC 010200Z
""",
    "Open-Meteo": """latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation
52.1,5.18,1.9,7200,Europe/Berlin,GMT+2

time,temperature_2m (°C),rain (mm),precipitation (mm),showers (mm)
2024-06-01T03:00,15.0,0.00,0.00,0.00
2024-06-01T04:00,15.5,0.20,1.20,1.00
""",
    "Netatmo": """Name;Long;Lat;ModuleName;ModuleType
"Home";5.18;52.1;"Gauge";"Rain gauge"
Timestamp;"Timezone : Europe/Berlin";Temperature;Rain
1717206900;"2024/06/01 03:55:00";15.0;0.0
1717207200;"2024/06/01 04:00:00";15.5;1.2
""",
    "named above": """Latitude: 52.1
Longitude: 5.18
Time zone: Europe/Amsterdam
time,temp_c,rain_mm
2024-06-01 03:00,15.0,0
2024-06-01 04:00,15.5,1.2
""",
    "WeeWX": "dateTime,usUnits,interval,outTemp,rain\n1717206900,16,5,15,0\n1717207200,16,5,15.5,0.12\n",
    "rtl_433": """time,model,id,battery_ok,temperature_C,rain_mm
2024-06-01T01:40Z,Bucket,7,1,15,304.2
2024-06-01T01:50Z,Bucket,7,1,15,304.2
2024-06-01T01:50Z,Bucket,7,1,15,304.2
2024-06-01T02:00Z,Bucket,7,1,15.5,305.4
""",
    "Ecowitt": """Time,Indoor Temp(℃),Outdoor Temperature(℃),Hourly Rain(mm),Daily Rain(mm),Weekly Rain(mm)
2024-06-01T01:50Z,21,15,0,0,14.0
2024-06-01T01:55Z,21,15,0,0,14.0
2024-06-01T02:00Z,21,15.5,1.2,1.2,15.2
""",
    "HOBO": """"Plot Title: Roof"
"#","Date Time, GMT-06:00","Temp, °C (LGR S/N: 1)","Event, mm (LGR S/N: 1)","End Of File (LGR S/N: 1)"
1,05/31/24 07:40:00 PM,15,0.0,,Details
2,05/31/24 07:50:00 PM,15,,,Series: Event, Event
3,05/31/24 07:53:12 PM,,0.4
4,05/31/24 07:53:40 PM,,0.8,
5,05/31/24 07:57:01 PM,,1.2,
6,05/31/24 08:00:00 PM,15.5,,Logged
""",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_providers_table_needs_no_option(read_text, layout):
    record = read_text(LAYOUTS[layout]).isel(station=0)
    hours = pd.Timedelta(record.attrs["step"]) / pd.Timedelta("1h")
    assert record.indexes["time"][-1] == pd.Timestamp("2024-06-01 02:00")
    np.testing.assert_allclose(record["rain"][-2:] * hours, [0, 1.2], atol=1e-4)
    assert record["temperature"][-1] == pytest.approx(288.65)
    assert not {"dr", "r", "rws_dau_10", "rws_ind_10", "showers", "p01m"} & set(record)
    if "5.18" in LAYOUTS[layout]:
        assert (record["latitude"], record["longitude"]) == (52.1, 5.18)


def test_knmis_names_with_decimals_are_no_longer_tenths(read_text):
    with pytest.raises(RainaheadError, match="T:degC"):
        read_text("STN,YYYYMMDD,HH,T\n260,20240601,1,15.0\n260,20240601,2,15.5\n", timezone="UTC")


def test_knmis_ten_minutes_take_the_means():
    values = {"tx": (19, "°C"), "ta": (15, "°C"), "fsd": (1, "m/s"), "ff": (5, "m/s"), "rh": (80, "%")}
    values |= {"R1H": (3, "mm"), "rg": (6, "mm/h"), "dr": (600, "s")}
    variables = {
        name: (("station", "time"), [[value]], {"units": units}) for name, (value, units) in values.items()
    }
    record = rainahead.read(
        xr.Dataset(variables, {"station": ["06260"], "time": [pd.Timestamp("2024-06-01")]})
    )
    found = [record[name].item() for name in ("temperature", "wind_speed", "humidity", "rain")]
    np.testing.assert_allclose(found, [288.15, 5, 80, 6], rtol=1e-6)
    assert record.attrs["step"] == "10min" and "dr" not in record


@pytest.mark.parametrize(
    "header", ["Pluvio_mm", "TBRG1", "Rain_Bucket_2", "Niederschlagshöhe", "CH3 (mm)", "RainTips"]
)
def test_a_column_that_may_be_the_rain_is_asked_about(logged, header):
    table = logged("10min", temp_c=5.0, **{header: [0, 0.2, 0]})
    with pytest.raises(RainaheadError, match=f"{header[:3]}.* may be the rain"):
        rainahead.read(table)
    assert rainahead.read(table, column={"rain": f"{header}:mm"})["rain"].max() == pytest.approx(1.2)
    assert "rain" not in rainahead.read(table, column="rain=none")


def test_other_columns_are_not_asked_about(logged):
    others = {"Drain flow": 1.0, "terrain": 2.0, "ET (mm)": 0.1, "Rain duration (s)": 5.0, "Temp In": 20.0}
    assert set(rainahead.read(logged("10min", 3, temp_c=5.0, **others))) == {
        "temperature",
        "drain_flow",
        "terrain",
        "et",
        "temp_in",
    }


def test_a_predictor_that_is_mostly_zero_is_named(logged):
    record = rainahead.read(logged("10min", temp_c=5.0, CH3=[0, 0, 0, 0, 2]))
    assert "Took 'CH3' for a predictor" in record.attrs["notes"]


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("row", [0, 150, 250, 299])
@pytest.mark.parametrize("tear", ["cut", "cut in its time", "zeros", "run together"])
def test_a_torn_row_costs_that_row(read_text, quote, row, tear):
    times = pd.date_range("2024-06-01", periods=300, freq="10min")
    lines = [f"{quote}{time}{quote},12.5,{number % 3}.25,80\n" for number, time in enumerate(times)]
    whole = lines[row]
    torn = {"cut": whole[:-6] + "\n", "cut in its time": whole[:15] + "\n", "zeros": whole[:-2] + "\0" * 40}
    lines[row] = torn.get(tear, whole[:-6] + whole)
    record = read_text("".join(["time,temp_c,rain_mm,rh\n", *lines]), timezone="UTC")
    assert record.indexes["time"].equals(times.delete(row))
    np.testing.assert_allclose(record["rain"][:, 0], np.delete(np.arange(300) % 3 + 0.25, row) * 6)


def test_a_remark_over_two_lines_is_no_tear(read_text):
    text = 'time,rain_mm,remark\n2024-06-01 00:10,1,"cleaned,\nand levelled"\n2024-06-01 00:20,2,\n'
    np.testing.assert_allclose(read_text(text, timezone="UTC")["rain"][:, 0], [6, 12])


def test_decimal_commas_in_the_few_wet_rows_are_no_tears(read_text, logged):
    rows = [f"{time},{'0,4' if n % 50 == 9 else 0}" for n, time in enumerate(logged("10min", 200)["time"])]
    with pytest.raises(RainaheadError, match="decimal commas"):
        read_text("\n".join(["time,rain_mm", *rows]))


@pytest.mark.parametrize(
    "error", [MemoryError(), pd.errors.ParserError("Error tokenizing data. C error: out of memory")]
)
def test_running_out_of_memory_says_so(read_text, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(pd, "read_csv", fail)
    with pytest.raises(RainaheadError, match="not enough memory"):
        read_text(LAYOUTS["WeeWX"])
