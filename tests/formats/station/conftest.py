import pytest

import rainahead


@pytest.fixture
def read_text(tmp_path):
    """Read text as a file of that name."""

    def read(text, name="site.csv", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return rainahead.read(tmp_path / name, **options)

    return read
