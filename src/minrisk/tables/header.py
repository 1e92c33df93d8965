"""The search for the header among the first rows of a table."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from minrisk.preprocessing.parsing import normalize_text

HEADER_SEARCH_ROWS = 50
# Longer numbers may differ in digits that a float drops.
_MAX_NUMBER_LENGTH = 15
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*)([.,][0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


class HeaderMatch(NamedTuple):
    """The best header row under one delimiter or on one sheet. The greater of two matches is the better."""

    matched_name_count: int = 0
    has_several_cells: bool = False
    same_width_row_count: int = 0
    filled_cell_count: int = 0
    row_index: int = 0


type TextRows = Sequence[Sequence[str]]
type HeaderFinder = Callable[[Sequence[str], TextRows], HeaderMatch]
# A `HeaderFinder` whose expected names are bound.
type HeaderLocator = Callable[[TextRows], HeaderMatch]


def find_header(expected_names: Sequence[str], rows: TextRows) -> HeaderMatch:
    """Return the first row with the most `expected_names`. A mostly empty row, as a title is, loses ties."""
    expected_keys = set(map(get_spelling_key, expected_names))
    filled_rows = [[cell for cell in row if cell.strip()] for row in rows]
    max_filled_count = max(map(len, filled_rows), default=0)
    if max_filled_count == 0:
        return HeaderMatch()
    match_counts = [len(expected_keys.intersection(map(get_spelling_key, row))) for row in filled_rows]

    def score_row(index: int) -> tuple[int, bool]:
        return match_counts[index], 2 * len(filled_rows[index]) > max_filled_count

    row_index = max(range(len(rows)), key=score_row)
    width = len(rows[row_index])
    return HeaderMatch(
        matched_name_count=match_counts[row_index],
        has_several_cells=width > 1,
        same_width_row_count=sum(len(row) == width for row in rows),
        filled_cell_count=len(filled_rows[row_index]),
        row_index=row_index,
    )


def get_spelling_key(text: str) -> str | float:
    """Return the key that spellings of one name or label share: "Good " and "good", or "3" and "3.0"."""
    text = normalize_text(text)
    if len(text) <= _MAX_NUMBER_LENGTH and _NUMBER.fullmatch(text) and not _THOUSANDS.fullmatch(text):
        return float(text.replace(",", "."))
    return text
