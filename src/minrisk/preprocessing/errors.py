"""Typed errors about a raw table. They hold the facts, so that each interface can word its own fix."""

from collections.abc import Iterable, Sequence
from typing import Literal

type Option = Literal["category", "decimal", "day_first"]

MAX_SHOWN_CELLS = 5
MAX_SHOWN_CHARACTERS = 40


def format_values(values: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` values, quoted and truncated, for use in a sentence."""
    items = [value[:MAX_SHOWN_CHARACTERS] if isinstance(value, str) else value for value in values]
    shown = ", ".join(map(repr, items[:max_count]))
    return shown if len(items) <= max_count else f"{shown} and {len(items) - max_count:,} more"


class CellError(ValueError):
    """Some cells of a column cannot be parsed.

    `row_indices` count from 0, and `cells` holds the text of the first `MAX_SHOWN_CELLS` of them.
    `option` is the setting, if any, under which the cells would be valid.
    """

    def __init__(
        self,
        column_name: str,
        expected: str,
        row_indices: Sequence[int],
        cells: Sequence[str],
        option: Option | None = None,
    ) -> None:
        super().__init__(column_name, expected, row_indices, cells, option)
        self.column_name = column_name
        self.expected = expected
        self.row_indices = row_indices
        self.cells = cells
        self.option = option

    def describe(self, row_numbers: Iterable[int]) -> str:
        """Return the message without a fix. `row_numbers` identify the first invalid rows."""
        shown = [
            f"row {row_number} has {format_values([cell])}"
            for row_number, cell in zip(row_numbers, self.cells, strict=False)
        ]
        if (remaining_count := len(self.row_indices) - len(shown)) > 0:
            shown.append(f"and {remaining_count:,} more rows are invalid")
        return f"Column {self.column_name!r} should hold {self.expected}, but {', '.join(shown)}."

    def __str__(self) -> str:
        fix = "Correct or empty those cells"
        if self.option == "category":
            fix += f", or fit with kinds={{{self.column_name!r}: 'category'}}"
        return f"{self.describe(self.row_indices)} {fix} (rows count from 0)."


class AmbiguousCellError(CellError):
    """Some cells have two valid readings. `expected` names both, and `option` selects one."""

    def describe(self, row_numbers: Iterable[int]) -> str:
        """Return the message without a fix. The first of `row_numbers` identifies the first row."""
        row_number = next(iter(row_numbers))
        cell = format_values(self.cells[:1])
        return f"In column {self.column_name!r}, row {row_number}, {cell} could {self.expected}."

    def __str__(self) -> str:
        if self.option == "day_first":
            fix = "Write dates as 2024-01-31, or fit with day_first=True or day_first=False"
        elif self.option == "decimal":
            fix = "Convert the column to numbers, or fit with decimal='.' or decimal=','"
        else:
            fix = f"Fit with kinds={{{self.column_name!r}: 'category'}} or with decimal=','"
        return f"{self.describe(self.row_indices)} {fix} (rows count from 0)."


class MissingColumnsError(ValueError):
    """A table lacks columns that the schema needs."""

    def __init__(self, missing_names: Sequence[str], available_names: Sequence[str]) -> None:
        super().__init__(missing_names, available_names)
        self.missing_names = missing_names
        self.available_names = available_names

    def __str__(self) -> str:
        return (
            f"The table lacks {format_values(self.missing_names)}, which the model needs. "
            f"Its columns are {format_values(self.available_names)}."
        )


class ColumnMismatchWarning(UserWarning):
    """A column is mostly unseen or missing, and it was not in training."""
