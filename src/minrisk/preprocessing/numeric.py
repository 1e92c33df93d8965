"""The schema of a column of numbers."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from minrisk.preprocessing.categorical import BOOLEAN_WORDS
from minrisk.preprocessing.errors import AmbiguousCellError, format_values
from minrisk.preprocessing.number_notation import (
    OTHER_MARK,
    PERCENT,
    NumberReadings,
    convert_plain_numbers,
    count_decimal_evidence,
    read_number_notation,
)
from minrisk.preprocessing.parsing import (
    NO_HINTS,
    Column,
    FactorizedColumn,
    NotationHints,
    broadcast_to_rows,
    contains_any,
    convert_to_floats,
    decode_dictionary,
    is_number,
    is_text,
    match_pattern,
    normalize_column,
    split_mixed_column,
    validate_cells,
)
from minrisk.runtime.arrays import Array, FloatArray

# Where the range of a column is unknown, it may have been boolean in training.
_BOOLEAN_LITERALS = {"true": 1.0, "false": 0.0}
_MARK_NAMES = {".": "point", ",": "comma"}
_AMBIGUOUS_POINT_PATTERN = r"^\D*[1-9]\d{0,2}\.\d{3}(?:\D|$)"
_AMBIGUITY = "have decimals or thousands"
# A value is plausible within this factor of the magnitudes in training.
_MAGNITUDE_TOLERANCE = 2.0


@dataclass(frozen=True)
class NumberSchema:
    """How the cells of one column are parsed as numbers.

    Attributes
    ----------
    decimal : ".", "," or None
        The decimal mark, or None if training did not show it.
    currency, unit : str
        The normalized affixes that a cell may have. With the unit "%", 12% is 0.12.
    missing_words : list of str
        Words, in lower case, that mean "missing" in this column.
    min_magnitude, max_magnitude : float or None
        The range of the nonzero absolute values in training. It resolves a cell with two readings.
    is_notation_stored : bool
        False for version 1 model files, which leave the decimal mark to be inferred from each table.
    """

    kind: ClassVar[str] = "number"
    name: str
    decimal: str | None = None
    currency: str = ""
    unit: str = ""
    missing_words: list[str] = field(default_factory=list)
    min_magnitude: float | None = None
    max_magnitude: float | None = None
    is_notation_stored: bool = True

    def parse(self, column: Column, hints: NotationHints = NO_HINTS) -> FloatArray:
        """Return the cells as float64, with NaN where missing. Raise CellError for an invalid cell."""
        first, *others = split_mixed_column(decode_dictionary(normalize_column(column)))
        values = self._parse_uniform(first, hints)
        for part in others:
            values = np.fmax(values, self._parse_uniform(part, hints))
        return values

    def parse_plain_text(self, column: Column, hints: NotationHints) -> FloatArray | None:
        """Return what `parse` does if `column` is text with no notation but the decimal mark, else None."""
        if self.unit == PERCENT or not is_text(column):
            return None
        decimal = hints.decimal or self.decimal
        if not decimal and hints.is_point_ambiguous and self._may_group_with_points(column):
            return None
        values = convert_plain_numbers(column, decimal or ".")
        if values is not None:
            validate_cells(self.name, column, np.isinf(values), "finite numbers")
        return values

    def with_magnitudes(self, values: FloatArray) -> Self:
        """Return a copy that holds the range of the magnitudes of the training `values`."""
        magnitudes = np.abs(values)
        magnitudes = magnitudes[magnitudes > 0]
        if len(magnitudes) == 0:
            return self
        return replace(self, min_magnitude=float(magnitudes.min()), max_magnitude=float(magnitudes.max()))

    def contradicts_decimal(self, column: Column) -> bool:
        """Return whether a cell of `column` is a number only under the other decimal mark."""
        text = get_text_cells(column)
        return text is not None and count_decimal_evidence(text, OTHER_MARK[self.decimal or "."]) > 0

    def validate_unambiguous(self, column: Column) -> None:
        """Raise AmbiguousCellError if the value of a cell depends on the decimal mark."""
        if (text := get_text_cells(column)) is not None:
            cells = FactorizedColumn.from_column(self.name, text)
            is_ambiguous = read_number_notation(cells.text).is_ambiguous
            cells.validate(is_ambiguous, _AMBIGUITY, "decimal", AmbiguousCellError)

    def describe(self) -> str:
        """Return the notation in a few words."""
        details = []
        if self.decimal:
            details.append(f"decimal {_MARK_NAMES[self.decimal]}")
        if self.currency or self.unit:
            details.append(f"in {self.currency}{self.unit}")
        if self.missing_words:
            details.append(f"missing as {format_values(self.missing_words)}")
        return ", ".join(details)

    def _parse_uniform(self, column: Column, hints: NotationHints) -> FloatArray:
        """Parse a column whose cells are all typed or all text."""
        if not (is_number(column) or pa.types.is_boolean(column.type)):
            if (values := self.parse_plain_text(column, hints)) is not None:
                return values
            cells = FactorizedColumn.from_column(self.name, column, self.missing_words)
            return self._parse_text(cells, hints)
        values = convert_to_floats(column)
        validate_cells(self.name, column, np.isinf(values), "finite numbers")
        if self.unit != PERCENT:
            return values
        fractions = self._apply_percent(values, np.zeros(len(values), bool))
        validate_cells(self.name, column, np.isnan(fractions) & ~np.isnan(values), self._describe_expected())
        return fractions

    def _may_group_with_points(self, text: Column) -> bool:
        """Return whether a cell such as 1.234 could be a plausible number of thousands."""
        if self.max_magnitude is not None and self.max_magnitude * _MAGNITUDE_TOLERANCE < 1000:
            return False
        return contains_any(text, ".") and bool(match_pattern(text, _AMBIGUOUS_POINT_PATTERN).any())

    def _parse_text(self, cells: FactorizedColumn, hints: NotationHints) -> FloatArray:
        readings = read_number_notation(cells.text)
        values = self._apply_decimal(cells, readings, hints)
        has_percent = readings.units == PERCENT
        values = self._apply_percent(values, has_percent)
        is_other_unit = ~has_percent & (readings.units != "") & (readings.units != self.unit)
        if self.currency:
            is_other_unit |= (readings.currencies != "") & (readings.currencies != self.currency)
        values[is_other_unit] = np.nan
        is_binary = self.min_magnitude == self.max_magnitude == 1  # Training held only zeros and ones.
        if is_binary or self.max_magnitude is None:
            truth_values = BOOLEAN_WORDS if is_binary else _BOOLEAN_LITERALS
            indices = np.flatnonzero(np.isnan(values))
            words = cells.text.take(indices).to_pylist()
            values[indices] = [truth_values.get(word.casefold(), np.nan) for word in words]
        cells.validate(~np.isfinite(values), self._describe_expected(), "category")
        return broadcast_to_rows(values, cells.text_indices)

    def _apply_decimal(
        self, cells: FactorizedColumn, readings: NumberReadings, hints: NotationHints
    ) -> FloatArray:
        """Return each text's reading under the decimal mark or, unless that is stated, its only reading."""
        decimal = hints.decimal or self.decimal
        values = readings.values[decimal or "."]
        if hints.decimal:
            expected = f"numbers with a decimal {_MARK_NAMES[hints.decimal]}"
            cells.validate(readings.is_number & np.isnan(values), expected, "decimal")
        elif decimal is None:
            is_unresolved = match_pattern(cells.text, ",")
            if hints.is_point_ambiguous:
                is_unresolved |= self.max_magnitude is None or self._is_plausible(readings.values[","])
            cells.validate(readings.is_ambiguous & is_unresolved, _AMBIGUITY, "decimal", AmbiguousCellError)
        return np.where(np.isnan(values), readings.values[OTHER_MARK[decimal or "."]], values)

    def _apply_percent(self, values: FloatArray, has_percent: Array) -> FloatArray:
        """Convert percentages to fractions.

        If a cell adds or omits the sign, 12 can mean 12 or 0.12. The result is then the one reading that
        is plausible, or NaN.
        """
        fractions = values / 100
        result = np.where(has_percent, fractions, values)
        is_inconsistent = (has_percent != (self.unit == PERCENT)) & (values != 0)
        if not (self.is_notation_stored and is_inconsistent.any()):
            return result
        is_value, is_fraction = self._is_plausible(values), self._is_plausible(fractions)
        resolved = np.where(is_value == is_fraction, np.nan, np.where(is_value, values, fractions))
        return np.where(is_inconsistent, resolved, result)

    def _is_plausible(self, values: FloatArray) -> Array:
        if self.min_magnitude is None or self.max_magnitude is None:
            return np.zeros(len(values), bool)
        magnitudes = np.abs(values)
        is_large_enough = magnitudes >= self.min_magnitude / _MAGNITUDE_TOLERANCE
        return is_large_enough & (magnitudes / _MAGNITUDE_TOLERANCE <= self.max_magnitude)

    def _describe_expected(self) -> str:
        if self.unit == PERCENT:
            return "numbers with a percent sign"
        return f"numbers in {self.currency}{self.unit}" if self.currency or self.unit else "numbers"


def get_text_cells(column: Column) -> Column | None:
    """Return the cells of a normalized column that are text, or None if all are typed."""
    text = split_mixed_column(decode_dictionary(column))[-1]
    return text if is_text(text) else None


def parse_numbers(text: Column, decimal: str = ".") -> FloatArray:
    """Return the number that each trimmed text spells, or NaN. The only units are currencies and percent."""
    readings = read_number_notation(text)
    values = np.where(readings.is_qualified, np.nan, readings.values[decimal])
    has_percent = readings.units == PERCENT
    if has_percent[~np.isnan(values)].all():
        return values / 100
    return np.where(readings.units == "", values, np.nan)  # Beside 12, 12% could be 12 or 0.12.
