"""Small made-up files of each GNSS and logger format, whole and damaged."""

import sqlite3
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest

import rainahead
from rainahead import RainaheadError

SINEX = """%=TRO 2.00 XYZ 2024:002:00000 XYZ 2024:001:00000 2024:001:00600 P MIX
+SITE/ID
 TEST00ITA  A 12345M001 P A roof                 350.500000  43.800000   105.000    60.000
-SITE/ID
+TROP/SOLUTION
*STATION__ _____EPOCH____ TGNTOT STDDEV TROTOT STDDEV TROWET WMTEMP
 TEST00ITA 2024:001:00000  0.500  0.1 2662.8    0.5  366.7 286.7
 TEST00ITA 2024:001:00600  0.250  0.1 2660.0    0.5  364.0 286.7
-TROP/SOLUTION
%=ENDTRO
"""
COST = """COST-716 V2.2a           E-GVAP                   OPER
TEST XXXXXXXXX           A roof
RECEIVER                 ANTENNA
   43.800000   11.200000     105.000      60.000       0.000
31-DEC-2023 23:45:00     01-JAN-2024 01:00:00
XYZ1                     SOFTWARE                 ORBITS                   NONE
   15   60  360
00000075
   2
 23 45  0 FFFFFFFF 2450.0    2.1   -9.9   -9.9 1005.0  293.1   -9.9   0.50 999.99  -9.99  -9.99 -99.999
   1
G01  1234.5    2.0  123.0   45.0
  0  0  0 FFFFFFFF 2451.0    2.1   -9.9   -9.9 1005.0  293.1   -9.9   0.25 999.99  -9.99  -9.99 -99.999
   0
"""
MET = f"""{"     3.05           METEOROLOGICAL DATA":60}RINEX VERSION / TYPE
{"test":60}MARKER NAME
{"     9    PR    TD    HR    WS    WD    HI    ZW    ZD    RI":60}# / TYPES OF OBSERV
{"":60}END OF HEADER
 2024 01 01 00 00 00 1005.0   20.0 -999.9    2.0   90.0    0.0
        5.0
 2024 01 01 00 10 00 1005.5          50.0    2.0   90.0    0.0
       10.0
"""
PLT = """  1.01042  17.7   0.8 2222.6  925.3  -9.9  64.9   2.0 160.6   2.0
  1.03125  -9.9  -9.9 2224.2  925.1 -99.9  71.8   1.6 147.8 -99.9
"""
MG_APP = "      epoch|         Observation time|     ZTD(m)|base_clk_G(m)|\n" + "".join(
    f"{n:10}: 2024- 1- 1 {n // 6:2}:{n % 6 * 10:2}: 0.0000000    {2.4 + (n < 6):.4f}      5.8290\n"
    for n in range(9)
)
DAVIS = """                  Temp   Out                Rain
  Date    Time     Out   Hum   Bar    Rain  Rate
------------------------------------------------
13/01/24 11:30p   68.0    92  29.92  0.00   0.0
14/01/24 12:00a   59.0   ---  29.92  0.10   1.0
"""
DAVIS_OPTIONS = {
    "timezone": "UTC",
    "units": "in",
    "column": {"temperature": "Temp Out:degF", "sea_level_pressure": "Bar:inHg"},
}


def states(epochs, delay=lambda n: 2.4, error=lambda n: 0.004):
    return "".join(
        f"$POS,2295,{86400 + 600 * n},6,{6378137 + n / 1000},0,0,1,1,1\n"
        f"$TROP,2295,{86400 + 600 * n},6,1,{delay(n)},{error(n)}\n"
        f"$TRPG,2295,{86400 + 600 * n},6,1,0.01,-0.02,0.001,0.001\n"
        for n in epochs
    )


def first(record, name):
    return record[name].values[:, 0]


def test_sinex(read_text):
    record = read_text(SINEX, "a.tro")
    assert first(record, "pwv")[0] == pytest.approx(59.91, abs=0.1)
    assert list(first(record, "gradient_north")) == [0.5, 0.25]
    assert [record[name].item() for name in ("station", "longitude", "height")] == ["TEST", -9.5, 60]
    with pytest.raises(RainaheadError, match="ends inside"):
        read_text(SINEX[:-30], "a.tro")


def test_a_height_above_the_ellipsoid_corrects_no_pressure(read_text, logged):
    weather = logged("10min", 3, "2023-12-31 23:50", pressure_hpa=1000.0, height=0)
    with pytest.raises(RainaheadError, match="`height`"):
        read_text(SINEX.replace("    60.000", ""), "a.tro", weather=weather)


def test_cost716_runs_past_midnight(read_text):
    record = read_text(COST, "cost.dat")
    assert record.indexes["time"][1] == pd.Timestamp("2024-01-01")
    assert first(record, "pwv")[0] == pytest.approx(25.9, abs=0.05)
    assert not {"humidity", "gradient_east"} & set(record)


def test_rinex_met_with_blanks_and_a_second_line(read_text):
    record = read_text(MET, "test0010.24m")
    np.testing.assert_allclose(first(record, "rain"), [3, 6])
    np.testing.assert_allclose(first(record, "temperature"), [293.15, np.nan])
    np.testing.assert_allclose(first(record, "humidity"), [np.nan, 50])
    np.testing.assert_allclose(first(record, "wind_u"), -2)


def test_a_sites_delays_and_weather_meet(tmp_path):
    (tmp_path / "a.tro").write_text(SINEX)
    (tmp_path / "test0010.24m").write_text(MET)
    assert rainahead.read(tmp_path)[["ztd", "pressure"]].count().to_array().values.tolist() == [2, 2]


def test_suominet(read_text):
    record = read_text(PLT, "TESThr_2024.plt", units="0.1mm")
    assert record.indexes["time"][0] == pd.Timestamp("2024-01-01 00:30")
    np.testing.assert_allclose(first(record, "rain"), [0.4, np.nan])
    np.testing.assert_allclose(first(record, "temperature"), [263.25, np.nan])
    with pytest.raises(RainaheadError, match="year"):
        read_text(PLT, "renamed.plt", units="mm")


def test_a_forward_solution_loses_its_unsettled_start(read_text):
    assert list(first(read_text(MG_APP, "ZTDW_Clock.txt"), "ztd")) == [2400] * 3
    assert read_text(MG_APP, "ZTDW_Clock.txt", settle="0").sizes["time"] == 9
    record = read_text(states([*range(9), *range(20, 28)]), "a.stat")
    assert [f"{time:%d %H:%M}" for time in record.indexes["time"]] == [
        "01 01:00",
        "01 01:10",
        "01 01:20",
        "01 04:20",
        "01 04:30",
    ]
    assert first(record, "jitter_up")[1] == pytest.approx(1, abs=0.01)
    assert first(record, "gradient_east")[0] == pytest.approx(-0.02 * (2400 - 2313.1), abs=0.01)


def test_forward_and_backward_passes_are_joined_by_their_errors(read_text):
    text = states(range(3), lambda n: 2.4, lambda n: 0.01) + states([2, 1, 0], lambda n: 2.5, lambda n: 0.02)
    record = read_text(text, "a.stat")
    np.testing.assert_allclose(first(record, "ztd"), 2420)
    assert "seen later data" in record.attrs["notes"]


@pytest.mark.parametrize("tabs", [False, True])
def test_weatherlink_in_us_units(read_text, tabs):
    rows = [
        "\t".join(line.split()).replace("p\t", " p\t").replace("a\t", " a\t")
        for line in DAVIS.splitlines()[3:]
    ]
    tabbed = "\n".join(["\t\tTemp\tOut\t\t\tRain", "Date\tTime\tOut\tHum\tBar  \tRain\tRate", *rows])
    record = read_text(tabbed if tabs else DAVIS, "download.txt", height=0, **DAVIS_OPTIONS)
    assert record.indexes["time"][1] == pd.Timestamp("2024-01-14")
    last = [first(record, name)[1] for name in ("rain", "rain_peak", "temperature", "pressure")]
    np.testing.assert_allclose(last, [5.08, 25.4, 288.15, 101_321], rtol=1e-5)


def test_weewx_in_each_system_of_units(tmp_path):
    rows = [(1, 68, 29.92, 0.1), (16, 20, 1013.21, 0.254), (17, 20, 1013.21, 2.54)]
    with closing(sqlite3.connect(tmp_path / "weewx #1.sdb")) as database, database:
        database.execute("CREATE TABLE archive (dateTime, usUnits, outTemp, barometer, rain, pressure)")
        for n, row in enumerate(np.repeat(rows, 2, axis=0).tolist()):
            database.execute(
                "INSERT INTO archive VALUES (?, ?, ?, ?, ?, NULL)", (1704067200 + 1800 * n, *row)
            )
    record = rainahead.read(tmp_path, height=0)
    assert record.sizes == {"time": 6, "station": 1}
    for name, value in {"rain": 5.08, "temperature": 293.15, "pressure": 101_321}.items():
        np.testing.assert_allclose(record[name], value, rtol=1e-5)


TABLE = "Title\nstation;Date;Time;Temp (C);Rain (mm)\n" + "".join(
    f"A;13.01.2024;0{n}:00;1,5;0,{n}\n" for n in range(5)
)
SAMPLES = {
    "a.tro": SINEX,
    "cost.dat": COST,
    "test0010.24m": MET,
    "TESThr_2024.plt": PLT,
    "ZTDW_Clock.txt": MG_APP,
    "a.stat": states(range(9)),
    "download.txt": DAVIS,
    "a.csv": TABLE,
}


def damaged(text, random):
    for _ in range(random.integers(1, 4)):
        start = random.integers(len(text) + 1)
        junk = random.choice(
            [
                "",
                "\n",
                " ",
                "-",
                "9" * 20,
                "1e308",
                "nan",
                ":",
                ",",
                ";",
                '"',
                "é",
                "0",
                text[start // 2 : start],
            ]
        )
        text = text[:start] + str(junk) + text[start + random.choice([0, 1, 1, 5, 10_000]) :]
    return text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_possible_values_or_our_error(read_text, name):
    options = {"download.txt": DAVIS_OPTIONS, "TESThr_2024.plt": {"units": "mm"}}.get(
        name, {"timezone": "UTC"}
    )
    random, survived = np.random.default_rng(0), 0
    for _ in range(25):
        with suppress(RainaheadError):
            record = read_text(damaged(SAMPLES[name], random), name, **options)
            assert not np.isinf(record.to_array()).any()
            assert "rain" not in record or not (record["rain"] < 0).any()
            survived += 1
    assert survived


@pytest.mark.parametrize("name", ["a.tro", "cost.dat", "TESThr_2024.plt"])
def test_a_providers_delays_have_seen_later_data(read_text, name):
    record = read_text(SAMPLES[name], name, units="mm" if name.endswith("plt") else None)
    assert "seen later data" in record.attrs["notes"]
