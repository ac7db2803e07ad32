"""Rows that a power cut or a full card has torn. Each costs that row, and no other."""

import csv
import re
from collections import Counter

import numpy as np

from rainahead.runtime.errors import RainaheadError

# Where more rows than both of these are odd, it is the table's layout and no accident.
_FEW_ROWS, _FEW_SHARE = 3, 0.05
_LONGEST_CELL_LINES = 50
# Exports of fixed width fill up their texts with zero bytes.
_PADDING = re.compile(r'(?<=[^\W\d])\0+(?="?[,;|\t\n])')


def without_blanked_lines(text: str) -> tuple[str, list[str]]:
    """A power cut leaves zero bytes on a logger's card, often in the middle of a line."""
    if "\0" not in text:
        return text, []
    *cut, last = (piece for piece in _PADDING.sub("", f"{text}\n").split("\0") if piece)
    lines = [piece.rpartition("\n") for piece in cut]
    kept = "".join(whole + end for whole, end, _ in lines) + last
    return kept, _note([rest for _, _, rest in lines if rest.strip()])


def without_torn_lines(
    text: str, separator: str, headers: int, *, has_remarks: bool
) -> tuple[str, list[str]]:
    """Without the lines that have too many cells, too few, or an open quote.

    With `has_remarks`, what stands beyond the header's last column is no part of the table.
    """
    lines = text.split("\n")
    widths = _widths(lines, separator)
    if not (counts := Counter(widths[widths > 0].tolist())):
        return "", _note([line for line in lines if line.strip()])
    usual = max(counts, key=lambda width: (counts[width], width == headers, width))
    few = max(_FEW_ROWS, _FEW_SHARE * counts.total())
    long = (
        []
        if has_remarks
        else [n for n in np.flatnonzero(widths > headers) if _overflows(lines[n], separator, headers)]
    )
    split_numbers = [n for n in long if separator == "," and "." not in lines[n].partition(",")[2]]
    if len(long) > few or 2 * len(long) > counts.total() or len(split_numbers) > 1:
        raise RainaheadError(
            f"row {long[0] + 1} of its data has more cells than the {headers} of its header. "
            "If its numbers have decimal commas, save it with semicolons between the cells."
        )
    # Some programs leave out empty cells at the end of a row. The last line may be half written all the same.
    short = np.flatnonzero((widths > 0) & (widths < min(usual, headers)))
    short = short if len(short) <= few and not has_remarks else short[short == len(lines) - 1]
    torn = {*long, *short, *np.flatnonzero(widths < 0)}
    if not torn:
        return text, []
    kept = "\n".join(line for number, line in enumerate(lines) if number not in torn)
    return kept, _note([lines[n] for n in sorted(torn) if lines[n].strip(f'{separator}" ')])


def _widths(lines: list[str], separator: str) -> np.ndarray:
    """Each line's cells: 0 if it is blank or goes on with a quoted cell, and -1 if a quote is torn."""
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    widths = np.array([line.count(separator) + 1 if line.strip() else 0 for line in lines])
    usual, inside_until = np.bincount(widths)[1:].argmax() + 1 if widths.any() else 0, 0
    for number, line in enumerate(lines):
        if number < inside_until:
            widths[number] = 0
        elif '"' in line and (widths[number] != usual or line.count('"') % 2 or f'{separator}"' in line):
            is_open = line.count('"') % 2 == 1
            following = lines[number : number + (_LONGEST_CELL_LINES if is_open else 1)]
            reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=is_open)
            try:
                widths[number], inside_until = len(next(reader)), number + reader.line_num
            except csv.Error:
                widths[number] = -1
    return widths


def _overflows(line: str, separator: str, headers: int) -> bool:
    if separator == " ":
        return True
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
    return any(cell.strip() for cell in cells[headers:])


def _note(lines: list[str]) -> list[str]:
    if not lines:
        return []
    rows = "1 row" if len(lines) == 1 else f"{len(lines)} rows"
    return [f"Dropped {rows} cut short or run together, like {lines[0][:60]!r}."]
