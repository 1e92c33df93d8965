"""Errors about a table file that a caller may reword."""

from collections.abc import Sequence

from minrisk.preprocessing.errors import format_values
from minrisk.tables.source import Source


class AmbiguousSheetError(ValueError):
    """Several sheets of a workbook have the expected header."""

    def __init__(self, source: Source, sheet_names: Sequence[str]) -> None:
        super().__init__(
            f"The table in {source} could be on {format_values(sheet_names)}. Choose with --sheet."
        )
        self.sheet_names = sheet_names
