import pytest

import rainahead
from rainahead import RainaheadError


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Give --latitude and --grid-model.", "Give `latitude` and `grid_model`."),
        ("Use --no-gauge, --no-dayfirst or --from.", "Use `no_gauge`, `dayfirst=False` or `start_from`."),
        ('Give --column rain="Rain fall:mm".', 'Give `column={"rain": "Rain fall:mm"}`.'),
        ('Give --units "0.1mm", or --dayfirst.', 'Give `units="0.1mm"`, or `dayfirst=True`.'),
        ("Cannot open a--b/--c.csv.", "Cannot open a--b/--c.csv."),
        ("Run: rainahead train FILES --model gan -o X", "Run: rainahead train FILES --model gan -o X"),
    ],
)
def test_python_users_are_told_keywords(written, shown):
    assert str(RainaheadError(written)) == shown


def test_the_command_names_the_flag_and_python_the_keyword(tmp_path, run):
    (path := tmp_path / "a.csv").write_text("time,rain_mm\n2024-01-13 10:00,0\n2024-01-13 10:10,0\n")
    assert "--timezone" in run("forecast", path)[2]
    with pytest.raises(RainaheadError, match="`timezone="):
        rainahead.forecast(path)
