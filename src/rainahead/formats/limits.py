"""Sizes beyond which input is refused before it is loaded. All lie well above real use."""

from rainahead.runtime.errors import RainaheadError

CELLS = 200_000_000
STAMPS = 20_000_000
ARCHIVE_MEMBERS = 100_000
ARCHIVE_DEPTH = 3
ARCHIVE_BYTES = 64 * 10**9
COMPRESSED_FILE_BYTES = 4 * 10**9


def check_grid_size(rows: int, columns: int) -> None:
    if rows * columns > CELLS:
        raise RainaheadError(
            f"its grid of {rows} x {columns} cells is beyond the limit of {CELLS:,} cells. "
            "Cut it to a region first."
        )
    if min(rows, columns) < 1:
        raise RainaheadError("its grid has no cells. Download or make the file again.")
