"""The options for reading a table file. This module imports nothing heavy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """Properties of a file that its content may leave ambiguous."""

    encoding: str | None = None  # None is UTF-8, or the encoding that a statistical file declares.
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    literal_quotes: bool = False
