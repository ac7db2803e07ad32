import pandas as pd
import pytest

import rainahead


@pytest.fixture
def read_text(tmp_path):
    """Read text as a file of that name."""

    def read(text, name="site.csv", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return rainahead.read(tmp_path / name, **options)

    return read


@pytest.fixture
def logged():
    """A table whose first row ends one `every` after midnight."""

    def table(every, rows=None, start="2024-06-01", **columns):
        rows = rows or max(len(values) for values in columns.values() if hasattr(values, "__len__"))
        times = pd.date_range(start, periods=rows + 1, freq=every, tz="UTC")[1:]
        return pd.DataFrame({"time": times, **columns})

    return table
