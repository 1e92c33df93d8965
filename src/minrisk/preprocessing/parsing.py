"""Operations on Arrow columns that the parsers of every kind share."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.errors import MAX_SHOWN_CELLS, CellError, Option
from minrisk.runtime.arrays import Array, FloatArray, IndexArray

type Column = pa.Array

# In a column of categories these can be ordinary values: "none" is a grade and "NA" is Namibia.
MISSING_TOKENS = ("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?")
# What statistics packages, databases and spreadsheets write for a missing number, date or time.
_PLACEHOLDER_PATTERN = (
    r"(?i)^(?:[-.?_*\x{2012}-\x{2015}\x{2026}\x{2212}]+|[$€£]\s*-|-\s*[$€£]|\.[a-z_]|\\N|[-+]nan"
    r"|n\.\s?[ad]\.?|n/d|k\.\s?a\.?|#nv|nil|[(<\[](?:null|blank|empty|none)[)>\]]"
    r"|0000-00-00(?: 00:00:00)?|00[/.]00[/.]0000)$"
)
# The children of the struct array that represents a column of typed cells and text.
_MIXED_FIELDS = ["minrisk:typed", "minrisk:text"]
_MICROSECONDS_PER_SECOND = 1_000_000


@dataclass(frozen=True)
class NotationHints:
    """What the user or the file states about the notation of numbers and dates.

    `decimal` and `day_first` override both inference and a fitted schema. `delimiter` is that of the
    text file that the table comes from.
    """

    decimal: str | None = None
    day_first: bool | None = None
    delimiter: str | None = None

    @property
    def is_point_ambiguous(self) -> bool:
        """Whether the point in 1.234 may separate thousands, as in locales that delimit with ";"."""
        return self.delimiter not in (None, ",")


NO_HINTS = NotationHints()


def normalize_text(text: str) -> str:
    """Return the key by which names and labels are compared: it ignores case and extra whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def find_names(name: str, names: Sequence[str]) -> list[int]:
    """Return the indices of the exact matches of `name`, or else those of the normalized matches."""
    if exact_indices := [index for index, other in enumerate(names) if other == name]:
        return exact_indices
    key = normalize_text(name)
    return [index for index, other in enumerate(names) if normalize_text(other) == key]


def find_name(name: str, names: Sequence[str]) -> int | None:
    """Return the index of the column `name`, or None. Raise ValueError if several columns match."""
    indices = find_names(name, names)
    if len(indices) > 1:
        raise ValueError(f"{len(indices)} columns are named {name!r}. Give each a unique name.")
    return indices[0] if indices else None


def is_text(column: Column) -> bool:
    """Return whether the column has a string type."""
    return column.type.id in (pa.lib.Type_LARGE_STRING, pa.lib.Type_STRING, pa.lib.Type_STRING_VIEW)


def is_number(column: Column) -> bool:
    """Return whether the column has a numeric type. A duration is a number of seconds."""
    checks = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_duration)
    return any(check(column.type) for check in checks)


def is_date(column: Column) -> bool:
    """Return whether the column has a date or timestamp type."""
    return pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)


def is_mixed(column: Column) -> bool:
    """Return whether the column comes from `make_mixed_column`."""
    return pa.types.is_struct(column.type) and column.type.names == _MIXED_FIELDS


def make_mixed_column(typed: Column, text: Column) -> Column:
    """Return one column of typed cells and text. Each argument is null where the other holds the cell."""
    return pa.StructArray.from_arrays([typed, text.cast(pa.large_string())], names=_MIXED_FIELDS)


def split_mixed_column(column: Column) -> list[Column]:
    """Return the typed cells and the text of a mixed column, or any other column alone."""
    return column.flatten() if is_mixed(column) else [column]


def normalize_column(column: Column | pa.ChunkedArray) -> Column:
    """Return one contiguous array of a plain type: strings are `large_string`, and no extension remains."""
    if is_text(column) and column.type.id != pa.lib.Type_LARGE_STRING:
        column = column.cast(pa.large_string())
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    dtype = column.type
    if pa.types.is_large_string(dtype) or pa.types.is_float64(dtype):
        return column
    if isinstance(dtype, pa.BaseExtensionType):
        return _convert_extension(column)
    if pa.types.is_dictionary(dtype):
        dictionary = decode_dictionary(normalize_column(column.dictionary))
        return pa.DictionaryArray.from_arrays(column.indices, dictionary, ordered=dtype.ordered)
    if pa.types.is_run_end_encoded(dtype):
        return normalize_column(pc.run_end_decode(column))
    if pa.types.is_float16(dtype):
        return column.cast(pa.float32())
    if pa.types.is_struct(dtype) and dtype.names == ["left", "right"]:
        return _convert_intervals(column, "right")
    if dtype in (pa.binary(), pa.large_binary(), pa.binary_view()):
        with suppress(pa.ArrowInvalid):  # Bytes that are not UTF-8 stay binary, and are left out.
            return column.cast(pa.large_string())
    return column


def decode_dictionary(column: Column) -> Column:
    """Return the values of a dictionary column, or any other column unchanged."""
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def convert_to_text(column: Column) -> Column:
    """Return the cells as trimmed `large_string` text that parses back to them. Empty cells are null."""
    column = normalize_column(column)
    if is_mixed(column):
        return pc.coalesce(*map(convert_to_text, split_mixed_column(column)))
    if pa.types.is_dictionary(column.type):
        return convert_to_text(column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        return _format_floats(column)
    if pa.types.is_duration(column.type):
        return _format_durations(column)
    if pa.types.is_nested(column.type):
        return pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.large_string()
        )
    text = column.cast(pa.large_string())
    if pa.types.is_time(column.type) or pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(text, r"\.0+($|[-+Z])", r"\1")
    text = pc.utf8_trim_whitespace(text)
    is_empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(is_empty, None, text) if is_empty.true_count else text


def convert_to_floats(column: Column) -> FloatArray:
    """Return the cells as float64, with NaN for null. The result may be read-only."""
    if pa.types.is_duration(column.type):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if pa.types.is_decimal(column.type):  # The direct cast is not correctly rounded.
        column = column.cast(pa.large_string())
    if not pa.types.is_float64(column.type):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def factorize_text(column: Column) -> tuple[Column, IndexArray]:
    """Return the distinct texts of a column, and each row's index among them (-1 for an empty cell)."""
    column = normalize_column(column)
    if not (pa.types.is_dictionary(column.type) or pa.types.is_nested(column.type)):
        column = column.dictionary_encode()  # Only the distinct values are then formatted and trimmed.
    elif pa.types.is_dictionary(column.type):
        used = column.indices.dictionary_encode()
        column = pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary))
    else:
        column = convert_to_text(column).dictionary_encode()
    encoded = convert_to_text(column.dictionary).dictionary_encode()
    text_indices = np.append(encoded.indices.fill_null(-1).to_numpy(), -1)
    return encoded.dictionary, text_indices[column.indices.fill_null(-1).to_numpy()]


def broadcast_to_rows(values: FloatArray, text_indices: IndexArray) -> FloatArray:
    """Return the value of each row from the `values` of the distinct texts. An empty cell gives NaN."""
    return np.append(values, np.nan)[text_indices]


def is_missing_token(text: Column) -> Array:
    """Return a mask of the texts that are one of `MISSING_TOKENS`."""
    return _convert_to_mask(pc.is_in(pc.utf8_lower(text), pa.array(MISSING_TOKENS, text.type)))


def is_placeholder(text: Column) -> Array:
    """Return a mask of the texts that mean "missing" among numbers, dates or times."""
    return is_missing_token(text) | match_pattern(text, _PLACEHOLDER_PATTERN)


def match_pattern(text: Column, pattern: str) -> Array:
    """Return a mask of the texts that contain the RE2 regular expression `pattern`."""
    return _convert_to_mask(pc.match_substring_regex(text, pattern))


def rewrite_text(text: Column, rules: Sequence[tuple[str, str]]) -> Column:
    """Apply each (pattern, replacement) of `rules` in turn."""
    for pattern, replacement in rules:
        if match_pattern(text, pattern).any():  # Matching is several times faster than replacing.
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def get_text_offsets(text: Column) -> IndexArray:
    """Return the n + 1 offsets of the cells of a `large_string` column in its data buffer."""
    return np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset)


def get_text_bytes(text: Column) -> pa.Buffer | bytes:
    """Return the concatenated cells of a `large_string` column, without a copy."""
    if len(text) == 0:
        return b""
    offsets = get_text_offsets(text)
    return text.buffers()[2][offsets[0] : offsets[-1]] if offsets[-1] else b""


def contains_any(text: Column, characters: str) -> bool:
    """Return whether any cell holds one of `characters`. Far faster than `match_pattern`."""
    data = bytes(get_text_bytes(normalize_column(text)))
    return any(character.encode() in data for character in characters)


def validate_cells(
    name: str,
    column: Column,
    is_invalid: Array,
    expected: str,
    option: Option | None = None,
    error_type: type[CellError] = CellError,
) -> None:
    """Raise `error_type` if any row `is_invalid`."""
    if is_invalid.any():
        row_indices = np.flatnonzero(is_invalid)
        cells = convert_to_text(column.take(row_indices[:MAX_SHOWN_CELLS])).to_pylist()
        raise error_type(name, expected, row_indices.tolist(), cells, option)


@dataclass(frozen=True)
class FactorizedColumn:
    """A column as its distinct texts, so that each is parsed once. Placeholders count as empty cells."""

    name: str
    column: Column
    text: Column
    text_indices: IndexArray

    @classmethod
    def from_column(cls, name: str, column: Column, missing_words: Sequence[str] = ()) -> FactorizedColumn:
        """Factorize `column`. `missing_words` are further placeholders, in lower case."""
        text, text_indices = factorize_text(column)
        is_missing = is_placeholder(text)
        if missing_words:
            is_missing |= _convert_to_mask(pc.is_in(pc.utf8_lower(text), pa.array(missing_words, text.type)))
        if is_missing.any():
            new_indices = np.where(is_missing, -1, np.cumsum(~is_missing) - 1)
            text = text.filter(~is_missing)
            text_indices = np.append(new_indices, -1)[text_indices]
        return cls(name, column, text, text_indices)

    def count_rows(self) -> IndexArray:
        """Return the number of rows that hold each distinct text."""
        return np.bincount(self.text_indices + 1, minlength=len(self.text) + 1)[1:]

    def validate(
        self,
        is_invalid: Array,
        expected: str,
        option: Option | None = None,
        error_type: type[CellError] = CellError,
    ) -> None:
        """Raise `error_type` for the rows whose distinct text `is_invalid`."""
        if is_invalid.any():
            is_invalid_row = np.append(is_invalid, False)[self.text_indices]
            validate_cells(self.name, self.column, is_invalid_row, expected, option, error_type)


def _convert_to_mask(column: Column) -> Array:
    return column.fill_null(False).to_numpy(zero_copy_only=False)


def _convert_extension(column: Column) -> Column:
    match column.type.extension_name:
        case "arrow.uuid":
            cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
            return pa.array(cells, pa.large_string())
        case "arrow.bool8":
            return column.storage.cast(pa.bool_())
        case "pandas.interval":
            return _convert_intervals(column.storage, column.type.closed)
        case "pandas.period":
            return pa.array(column.to_pandas().dt.to_timestamp())
    return normalize_column(column.storage)


def _convert_intervals(bounds: Column, closed: str) -> Column:
    """Return a struct of left and right bounds as ordered categories, spelled as pandas writes them."""
    is_valid = bounds.is_valid().to_numpy(zero_copy_only=False)
    left, right = (bound.to_pandas() for bound in bounds.drop_null().flatten())
    try:
        intervals = pd.Categorical(pd.IntervalIndex.from_arrays(left, right, closed))
    except TypeError, ValueError:  # The fields only share the names of an interval's.
        return bounds
    codes = np.zeros(len(bounds), np.int32)
    codes[is_valid] = intervals.codes
    labels = pa.array([str(interval) for interval in intervals.categories], pa.large_string())
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=~is_valid), labels, ordered=True)


def _format_floats(column: Column) -> Column:
    """Return integral values without an exponent, so that a code is spelled as in an integer column."""
    values = convert_to_floats(column)
    is_integral = (np.abs(values) < 2.0**63) & (values == np.trunc(values))
    integers = pa.array(np.where(is_integral, values, 0).astype(np.int64)).cast(pa.large_string())
    text = pc.if_else(is_integral, integers, column.cast(pa.large_string()))
    return pc.if_else(np.isnan(values), None, text)


def _format_durations(column: Column) -> Column:
    """Return durations as [-]H:MM:SS[.ffffff]."""
    microseconds = column.cast(pa.duration("us"), safe=False).cast(pa.int64()).fill_null(0).to_numpy()
    hours, remainder = np.divmod(np.abs(microseconds), 3600 * _MICROSECONDS_PER_SECOND)
    time_of_day = convert_to_text(pa.array(remainder, pa.time64("us")))
    parts = [
        pa.array(np.where(microseconds < 0, "-", ""), pa.large_string()),
        pa.array(hours).cast(pa.large_string()),
        pc.utf8_slice_codeunits(time_of_day, 2),
    ]
    text = pc.binary_join_element_wise(*parts, pa.scalar("", pa.large_string()))
    return pc.if_else(column.is_valid(), text, None)
