"""Errors about labels that another layer handles or rewords."""

from collections.abc import Sequence

from minrisk.runtime.arrays import Label


class MissingOrderError(ValueError):
    """The labels are text, and the operation requires their order."""

    def __init__(self, message: str, labels: Sequence[Label] = ()) -> None:
        super().__init__(message)
        self.labels = labels


class ContinuousLabelsError(ValueError):
    """The labels are fractional numbers with no declared order, so they may be measurements."""

    def __init__(self, message: str, labels: Sequence[Label] = ()) -> None:
        super().__init__(message)
        self.labels = labels


class OutlyingLevelError(ValueError):
    """One gap between numeric levels is so large that a level is probably a missing-value code."""

    def __init__(self, message: str, adjacent_levels: Sequence[Label] = ()) -> None:
        super().__init__(message)
        self.adjacent_levels = adjacent_levels


class RowError(ValueError):
    """An error in one row. The message is `prefix`, the row index and `suffix`."""

    def __init__(self, prefix: str, row: int, suffix: str) -> None:
        super().__init__(prefix, row, suffix)
        self.prefix = prefix
        self.row = row
        self.suffix = suffix

    def __str__(self) -> str:
        return f"{self.prefix}{self.row}{self.suffix}"

    def with_row(self, row: int) -> RowError:
        """Return the same error for the row's index in a larger table."""
        return RowError(self.prefix, row, self.suffix)
