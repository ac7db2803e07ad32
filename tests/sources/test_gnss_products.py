import numpy as np
import pytest

from rainahead.sources.gnss_products import plain_clocks, plain_orbits, rinex_minutes

POSITION = "  15000.000001 -20000.000002   9000.000003"


def test_the_oldest_orbits_name_gps_by_number_alone():
    text = f"#aP1999\n%c cc cc ccc\n*  1999  1  2  3 15  0.00000000\nP  7{POSITION}\nEOF\n"
    (plain,) = plain_orbits(text, ["G"]).texts
    assert plain.split("\n")[22:] == ["*  1999  1  2  3 15  0.00000000", f"PG07{POSITION}", "EOF", ""]


def test_a_satellite_without_a_line_gets_an_empty_one():
    text = f"#dP2020\n*  2020  1  2  0  0  0.0\nPG01{POSITION}\n*  2020  1  2  0  5  0.0\nPG02{POSITION}"
    lines = plain_orbits(text, ["G"]).texts[0].split("\n")
    assert lines[2].startswith("+    2   G01G02  0")
    assert lines[24].split() == ["PG02", "0.000000", "0.000000", "0.000000", "999999.999999"]


@pytest.mark.parametrize(
    "record",
    [
        "AS G07  2020  6 25  1  2 30.000000  1   -0.123456789012E-03",
        "AS G07       2020 06 25 01 02 30.000000  1   -0.123456789012E-03  ",
        "AS G 7 2020 6 25 1 2 30.0 1 -1.234567890120000D-04",
    ],
)
def test_clocks_stand_in_the_columns_of_version_3_00(record):
    line = plain_clocks(f"END OF HEADER\n{record}\n", ["G"]).texts[0].split("\n")[2]
    assert (line[:34], float(line[40:59])) == ("AS G07  2020  6 25  1  2 30.000000", -0.123456789012e-3)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("obs", "     2.11\n 99  6 25  1  2 30.0000000  0  1G07\n  20000000.123 7\n"),
        ("obs", "     3.05\n> 1999 06 25 01 02 30.0000000  0  1\nG07  20000000.123 7\n"),
        ("nav", "     2.10\n 7 99  6 25  1  2  0.0-0.839701388031D-03\n"),
        ("nav", "     3.05\nG07 1999 06 25 01 02 00-8.397013880310E-04\n"),
    ],
)
def test_the_minutes_of_either_rinex_version(kind, text):
    assert list(rinex_minutes(text.encode(), kind)) == [np.datetime64("1999-06-25T01:02")]
