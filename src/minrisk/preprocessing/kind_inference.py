"""Inference of a column's kind and notation from its cells."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.clock import (
    SECONDS_PER_DAY,
    DurationSchema,
    TimeSchema,
    infer_minutes_first,
    parse_seconds,
)
from minrisk.preprocessing.datetime import (
    DateSchema,
    cast_iso_timestamps,
    parse_time_zone,
    read_date_notation,
)
from minrisk.preprocessing.identifiers import holds_long_codes
from minrisk.preprocessing.number_notation import (
    PERCENT,
    convert_plain_numbers,
    count_decimal_evidence,
    read_number_notation,
)
from minrisk.preprocessing.numeric import NumberSchema, get_text_cells
from minrisk.preprocessing.parsing import (
    NO_HINTS,
    Column,
    FactorizedColumn,
    NotationHints,
    contains_any,
    convert_to_floats,
    decode_dictionary,
    is_date,
    is_mixed,
    is_number,
    is_text,
    match_pattern,
    normalize_column,
    split_mixed_column,
)
from minrisk.runtime.arrays import Array, FloatArray

# A column with more distinct values than this is a measurement rather than a set of levels.
MAX_LEVEL_COUNT = 12
# This many invalid cells, or this proportion, are typing errors rather than categories.
_MAX_TYPO_COUNT = 3
_MAX_TYPO_PROPORTION = 0.02
_MAX_SAMPLED_TEXTS = 4000
_MAX_SAMPLED_CHARACTERS = 120

# Among many measurements, these words mean "missing" if they are more frequent than typing errors.
_MISSING_WORDS = pa.array(
    [
        *("missing", "unknown", "unk", "undefined", "unspecified", "unavailable", "blank", "empty"),
        *("not available", "not applicable", "not recorded", "not reported", "not measured", "not known"),
        *("not stated", "not provided", "no data", "no answer", "no response", "refused", "declined"),
        *("don't know", "prefer not to say", "suppressed", "dk", "nd", "nr", "tbd", "x"),
    ],
    pa.large_string(),
)
_OCTET_PATTERN = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IP_ADDRESS_PATTERN = rf"^{_OCTET_PATTERN}(?:\.{_OCTET_PATTERN}){{3}}$"
_OPAQUE_TYPE_CHECKS = (
    pa.types.is_nested,
    pa.types.is_interval,
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)
_KNOWN_UNITS = (
    "mg g kg t lb oz mm cm m km in ft yd mi ml cl dl l gal m2 ft2 sqft ha °c °f kb mb gb tb w kw kwh mph "
    "km/h mg/dl mmol/l mg/l μg/l g/l ppm ppb ms s sec min h day week month year"
)


@dataclass(frozen=True)
class _TextSample:
    """Distinct texts of a column, with the number of rows that each represents."""

    text: Column
    row_counts: FloatArray

    @classmethod
    def from_cells(cls, cells: FactorizedColumn) -> Self:
        """Keep the most frequent texts, and an evenly spaced subset of the others."""
        row_counts = cells.count_rows().astype(np.float64)
        indices = np.argsort(-row_counts, kind="stable")
        if len(indices) > _MAX_SAMPLED_TEXTS:
            frequent, rare = np.split(indices, [_MAX_SAMPLED_TEXTS // 2])
            step = len(rare) // len(frequent)
            row_counts[rare] *= step
            indices = np.concatenate([frequent, rare[::step]])
        text = pc.utf8_slice_codeunits(cells.text.take(indices), 0, _MAX_SAMPLED_CHARACTERS)
        return cls(text, row_counts[indices])

    def count_rows(self, mask: Array) -> float:
        return float(self.row_counts[mask].sum())

    def find_most_frequent(self, affixes: Array) -> str:
        """Return the nonempty affix that the most rows have, or ""."""
        totals: Counter[str] = Counter()
        for affix, row_count in zip(affixes.tolist(), self.row_counts.tolist(), strict=True):
            totals[affix] += row_count if affix else 0
        return max(sorted(totals), key=totals.__getitem__, default="")

    def is_nearly_all(self, is_valid: Array) -> bool:
        """Return whether the texts that are not valid are errors, rather than categories such as "5more"."""
        valid_rows, invalid_rows = self.count_rows(is_valid), self.count_rows(~is_valid)
        if valid_rows > invalid_rows and invalid_rows <= max(
            _MAX_TYPO_COUNT, _MAX_TYPO_PROPORTION * valid_rows
        ):
            return True
        if not _has_many_values(is_valid):
            return False
        # As categories, values that rarely repeat would be of no use.
        is_continuous = is_valid.sum() >= valid_rows / 2 and np.count_nonzero(~is_valid) <= _MAX_TYPO_COUNT
        return bool(is_continuous or invalid_rows <= valid_rows / 4)


def infer_kind(column: Column, hints: NotationHints = NO_HINTS) -> str:
    """Return "number", "category", "date", "time", "duration" or "ignore", despite a few invalid cells."""
    column = normalize_column(column)
    typed = split_mixed_column(column)[0]
    if is_date(column):
        return "date"
    if pa.types.is_time(column.type):
        return "time"
    if pa.types.is_duration(column.type):
        return "duration"
    if is_number(column):
        return _infer_numeric_kind(column, convert_to_floats(column))
    if is_mixed(column):
        kind = _infer_text_kind(column)
        return "duration" if kind == "time" and pa.types.is_duration(typed.type) else kind
    if not is_text(column):
        return "ignore" if any(is_type(column.type) for is_type in _OPAQUE_TYPE_CHECKS) else "category"
    if not contains_any(column, "0123456789"):
        return "category"
    values = convert_plain_numbers(column, hints.decimal or ".")
    if values is not None and not match_pattern(column, r"^\s*0\d").any():
        return _infer_numeric_kind(column, values)
    return _infer_text_kind(column)


def infer_decimal(column: Column) -> str | None:
    """Return the decimal mark that more cells of a normalized column require, or None."""
    if (text := get_text_cells(column)) is None:
        return None
    if (
        not contains_any(text, ",")
        and count_decimal_evidence(text[:_MAX_SAMPLED_TEXTS], ".") > _MAX_TYPO_COUNT
    ):
        return "."
    point_count, comma_count = (count_decimal_evidence(text, decimal) for decimal in ".,")
    if point_count == comma_count == 0:
        return None
    return "." if point_count >= comma_count else ","


def find_common_decimal(decimals: Iterable[str | None]) -> str | None:
    """Return the decimal mark on which the columns that show one agree, or None."""
    shown = set(decimals) - {None}
    return shown.pop() if len(shown) == 1 else None


def infer_number_schema(name: str, column: Column, hints: NotationHints = NO_HINTS) -> NumberSchema:
    """Return the notation of a column of numbers. `hints.decimal` takes precedence over the cells."""
    column = normalize_column(column)
    schema = NumberSchema(name, hints.decimal or infer_decimal(column))
    if (text := get_text_cells(column)) is None:
        return schema
    if schema.decimal is None and not hints.is_point_ambiguous and contains_any(text, "."):
        has_point = match_pattern(text, r"\d\.\d").any()
        schema = replace(schema, decimal="." if has_point and not contains_any(text, ",") else None)
    if convert_plain_numbers(text, schema.decimal or ".") is not None:
        return schema
    missing_words = _find_missing_words(column)
    sample = _TextSample.from_cells(FactorizedColumn.from_column(name, column, missing_words))
    readings = read_number_notation(sample.text)
    unit = sample.find_most_frequent(readings.units)
    has_unit = readings.units == unit
    if sample.count_rows(has_unit) <= sample.count_rows(~has_unit) and unit not in _KNOWN_UNITS.split():
        unit = ""
    currency = sample.find_most_frequent(readings.currencies)
    return replace(schema, currency=currency, unit=unit, missing_words=missing_words)


def infer_date_schema(name: str, column: Column, hints: NotationHints = NO_HINTS) -> DateSchema:
    """Return the notation of a normalized column of dates. `hints.day_first` takes precedence."""
    column = decode_dictionary(column)
    if is_date(column):
        zone = column.type.tz if pa.types.is_timestamp(column.type) else None
        return DateSchema(name, hints.day_first, zone if zone and parse_time_zone(zone) else None)
    if is_date(timestamps := cast_iso_timestamps(column)) and timestamps.type.tz is None:
        return DateSchema(name, hints.day_first)
    missing_words = _find_missing_words(column)
    readings = read_date_notation(FactorizedColumn.from_column(name, column, missing_words).text)
    day_first = readings.infer_day_first() if hints.day_first is None else hints.day_first
    return DateSchema(name, day_first, readings.time_zone, missing_words)


def infer_clock_schema(name: str, column: Column, kind: str) -> DurationSchema:
    """Return the notation of a normalized column whose `kind` is "time" or "duration"."""
    text = get_text_cells(column)
    missing_words = [] if text is None else _find_missing_words(column)
    if kind == "time":
        return TimeSchema(name, False, missing_words)
    is_minutes_first = text is not None and infer_minutes_first(FactorizedColumn.from_column(name, text).text)
    return DurationSchema(name, is_minutes_first, missing_words)


def holds_choice_lists(column: Column, table_decimal: str | None) -> bool | None:
    """Return whether cells such as 1,2 list the options that were ticked, or None if that is undecidable.

    `table_decimal` is the decimal mark that the rest of the table suggests.
    """
    text = get_text_cells(column)
    if text is None or not contains_any(text, ","):
        return False
    text = FactorizedColumn.from_column("", column).text
    if not match_pattern(text, r"^[1-9]?\d(?:,[1-9]\d?)*$").all():
        return False
    choices = [tuple(map(int, cell.split(","))) for cell in text.to_pylist()]
    lengths = set(map(len, choices))
    pairs = [choice for choice in choices if len(choice) == 2]
    is_ascending = all(first < second for first, second in pairs)
    has_equal_numbers = len({float(f"{first}.{second}") for first, second in pairs}) < len(pairs)
    if not has_equal_numbers and max(lengths) <= 2 and any(first == 0 for first, _ in pairs):
        return False
    if max(lengths) > 2 or table_decimal == ".":
        return max(lengths) > 2 or is_ascending or has_equal_numbers
    if is_ascending and has_equal_numbers:
        return None if table_decimal == "," else True
    has_varied_pairs = len({second for _, second in pairs}) > 1
    return table_decimal is None and is_ascending and has_varied_pairs and 1 in lengths


def holds_version_numbers(column: Column) -> bool:
    """Return whether a column has a few frequent values, of which two such as 1.1 and 1.10 are one number."""
    if not is_text(column) or len(column[:_MAX_SAMPLED_TEXTS].unique()) > MAX_LEVEL_COUNT:
        return False
    if not contains_any(column, "."):
        return False
    cells = FactorizedColumn.from_column("", column)
    if not match_pattern(cells.text, r"^\d+(?:\.(?:0|[1-9]\d*))?$").all():
        return False
    is_compared = match_pattern(cells.text, r"\.[1-9]") & (cells.count_rows() > _MAX_TYPO_COUNT)
    values = convert_to_floats(cells.text.filter(is_compared))
    return len(np.unique(values)) < len(values)


def _has_many_values(mask: Array) -> bool:
    return int(np.count_nonzero(mask)) > MAX_LEVEL_COUNT


def _find_missing_words(column: Column) -> list[str]:
    cells = FactorizedColumn.from_column("", column)
    words = pc.utf8_lower(cells.text)
    is_word = pc.is_in(words, _MISSING_WORDS).to_numpy(zero_copy_only=False)
    if cells.count_rows()[is_word].sum() <= _MAX_TYPO_COUNT or not _has_many_values(~is_word):
        return []
    return sorted(set(words.filter(is_word).to_pylist()))


def _infer_numeric_kind(column: Column, values: FloatArray) -> str:
    """Return the kind of a column whose cells are all numbers: some are codes, or dates such as 20240131."""
    largest = np.fmax.reduce(np.abs(values), initial=0.0)
    if 19_000_101 <= largest <= 20_991_231 and np.nanmin(values) >= 19_000_101:
        text = FactorizedColumn.from_column("", column).text
        if read_date_notation(text[:100]).is_date.all() and read_date_notation(text).is_date.all():
            return "date"
    if largest >= 1e10 and not pa.types.is_floating(column.type) and holds_long_codes(column, values):
        return "category"
    return "number"


def _infer_text_kind(column: Column) -> str:
    cells = FactorizedColumn.from_column("", column, _find_missing_words(column))
    if len(cells.text) == 0 or _holds_prefixed_codes(cells.text):
        return "category"
    if match_pattern(cells.text, _IP_ADDRESS_PATTERN).all():
        return "category"
    if match_pattern(cells.text, r"^\d+$").all():
        if match_pattern(cells.text, r"^0\d").any():
            return "category"
        digits = cells.text.take(cells.text_indices[cells.text_indices >= 0])
        return _infer_numeric_kind(digits, convert_to_floats(digits))
    sample = _TextSample.from_cells(cells)
    is_number_text, has_other_unit = _find_numbers(sample)
    if not is_number_text.all():
        if sample.is_nearly_all(read_date_notation(sample.text).is_date & ~is_number_text):
            return "date"
        seconds = parse_seconds(sample.text, infer_minutes_first(sample.text))
        is_clock = ~np.isnan(seconds)
        is_plausible = _has_many_values(is_clock) or contains_any(sample.text, ":")  # 2D and 3D are not.
        is_better = sample.count_rows(is_clock) > sample.count_rows(is_number_text)
        if is_plausible and is_better and sample.is_nearly_all(is_clock):
            return (
                "time" if _holds_times_of_day(sample.text.filter(is_clock), seconds[is_clock]) else "duration"
            )
    # Parsing reports mixed units, which as categories would lose the column silently.
    return "number" if sample.is_nearly_all(is_number_text | has_other_unit) else "category"


def _find_numbers(sample: _TextSample) -> tuple[Array, Array]:
    """Return masks of the texts that are numbers in the column's unit, and in another known unit."""
    readings = read_number_notation(sample.text)
    is_number_text = readings.is_number
    has_many_values = _has_many_values(is_number_text)
    if not has_many_values and sample.count_rows(readings.is_qualified) > _MAX_TYPO_COUNT:
        is_number_text &= ~readings.is_qualified
    unit = sample.find_most_frequent(readings.units)
    has_unit = readings.units == unit
    has_known_unit = np.isin(readings.units, _KNOWN_UNITS.split()) & has_many_values
    # A few values with a short or ordinal suffix, such as 4G or 2nd, are names.
    is_repeated = has_unit.sum() >= 3 or unit in _KNOWN_UNITS.split()
    is_measured = _has_many_values(has_unit) or (is_repeated and len(unit) > 1 and unit != "th")
    is_majority = sample.count_rows(has_unit) > sample.count_rows(~has_unit)
    is_unit_valid = np.isin(readings.units, ["", PERCENT]) | (has_unit & (is_measured and is_majority))
    is_infinite = match_pattern(sample.text, r"(?i)^[-+]?inf(?:inity)?$")
    return (is_number_text & is_unit_valid) | is_infinite, is_number_text & has_known_unit


def _holds_prefixed_codes(text: Column) -> bool:
    """Return whether the texts are codes such as rs123 or SET-01, whose prefix spells a currency or month."""
    if not match_pattern(text, r"^[A-Za-z]+-?\d+$").all():
        return False
    return len(pc.utf8_rtrim(text, "0123456789").unique()) == 1


def _holds_times_of_day(text: Column, seconds: FloatArray) -> bool:
    is_clock_time = match_pattern(text, r"(?i)^\d\d?(?::|h\d\d$|\pZ?[ap]\.?m)")
    return bool(is_clock_time.all() and seconds.max() <= SECONDS_PER_DAY and not infer_minutes_first(text))
