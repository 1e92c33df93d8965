"""Lines and tables of output as plain data, which a model file can store and the command line prints."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MAX_MATRIX_LEVELS = 12


class TextTable(NamedTuple):
    """Rows of cells. The columns whose indices are not in `right_aligned` are aligned left."""

    rows: Sequence[Sequence[object]]
    right_aligned: Sequence[int] = ()


type Block = str | TextTable


def tabulate_matrix(
    title: str,
    levels: Sequence[object],
    rows: Sequence[Sequence[object]],
    actions: Sequence[object] | None = None,
) -> Iterator[Block]:
    """Yield true labels against predictions or `actions`, for at most `MAX_MATRIX_LEVELS`."""
    if len(levels) > MAX_MATRIX_LEVELS:
        return
    names = list(map(str, levels))
    body = [(name, *row) for name, row in zip(names, rows, strict=True)]
    headings = names if actions is None else list(map(str, actions))
    yield f"\n{title} (true label down, {'prediction' if actions is None else 'action'} across):"
    yield TextTable([("", *headings), *body], range(1, len(headings) + 1))


def format_number(value: float) -> str:
    """Return four significant digits, or all the digits before the decimal point."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def format_cell(cell: object) -> str:
    """Return the text of a table's cell. NaN is empty."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else format_number(cell)
    return str(cell)
