"""The schema of a column of times of day or of durations. Both are parsed as seconds."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.parsing import (
    NO_HINTS,
    Column,
    FactorizedColumn,
    NotationHints,
    broadcast_to_rows,
    convert_to_floats,
    decode_dictionary,
    match_pattern,
    normalize_column,
    rewrite_text,
)
from minrisk.runtime.arrays import FloatArray

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400

_MERIDIEM = r"\pZ?[ap]\.?\pZ?m\.?$"
_TWO_FIELDS = r"^(-?)(\d+:[0-5]\d(?:\.\d+)?)$"
# These rules rewrite lower-case text into the spellings of `pandas.to_timedelta`.
_CLOCK_RULES = (
    (r"(:\d\d)\pZ?(?:z|utc|gmt|h|hrs|uhr|[-+]\d\d:?\d\d)$", r"\1"),
    (r"(:\d\d),(\d+)$", r"\1.\2"),
    (r"^(\d\d?)h([0-5]\d)$", r"\1:\2:00"),
    (r"^(\d+)\.(\d\d:\d\d:\d\d)", r"\1 days \2"),
    (r"^(-?\d+) days?,? \+?(\d+:)", r"\1 days +\2"),
    (r"^(\d+ days) \+", r"\1 "),
)
_UNIT_RULES = (
    (r"^p((?:\d+d)?)t?(\d)", r"\1\2"),
    (r",? and |, ", " "),
    (r"(\d) ?(?:days?|d)", r"\1 days "),
    (r"(\d) ?(?:hours?|hrs?|h)", r"\1 hours "),
    (r"(\d) ?ms", r"\1 _"),
    (r"(\d) ?(?:minutes?|mins?|m)", r"\1 minutes "),
    (r"(\d) ?(?:seconds?|secs?|s)", r"\1 seconds "),
    (" _", " milliseconds "),
)
_CLOCK_PATTERN = r"^-?(?:\d{1,5} days \+?)?\d{1,6}:[0-5]\d:[0-5]\d(?:\.\d+)?$"
_UNITS_PATTERN = r"^-?(?:\d{1,5}(?:\.\d+)? (?:days|hours|minutes|seconds|milliseconds) +)+$"
# An ISO 8601 duration without T counts months where this parser would read minutes.
_MONTHS_PATTERN = r"^p[^t]*m"


@dataclass(frozen=True)
class DurationSchema:
    """How the cells of one column are parsed as seconds.

    Attributes
    ----------
    is_minutes_first : bool
        Whether 25:30 is minutes and seconds, rather than hours and minutes.
    missing_words : list of str
        Words, in lower case, that mean "missing" in this column.
    """

    kind: ClassVar[str] = "duration"
    expected: ClassVar[str] = "durations such as 25:30:00"
    name: str
    is_minutes_first: bool = False
    missing_words: list[str] = field(default_factory=list)

    def parse(self, column: Column, hints: NotationHints = NO_HINTS) -> FloatArray:
        """Return the cells as seconds, with NaN where missing. Raise CellError for an invalid cell."""
        column = decode_dictionary(normalize_column(column))
        if pa.types.is_time(column.type):
            column = column.cast(pa.time64("us"), safe=False).cast(pa.int64()).cast(pa.duration("us"))
        if pa.types.is_duration(column.type):
            return convert_to_floats(column)
        cells = FactorizedColumn.from_column(self.name, column, self.missing_words)
        seconds = parse_seconds(cells.text, self.is_minutes_first)
        cells.validate(np.isnan(seconds), self.expected, "category")
        return broadcast_to_rows(seconds, cells.text_indices)

    def describe(self) -> str:
        """Return the notation in a few words."""
        return "minutes:seconds" if self.is_minutes_first else ""


@dataclass(frozen=True)
class TimeSchema(DurationSchema):
    """A time of day, which is parsed as the duration since midnight."""

    kind: ClassVar[str] = "time"
    expected: ClassVar[str] = "times such as 08:05"


def parse_seconds(text: Column, is_minutes_first: bool = False) -> FloatArray:
    """Return the seconds that each trimmed time or duration spells, or NaN."""
    text = pc.utf8_lower(text)
    is_twelve_hour = match_pattern(text, rf"^\d\d?(?::\d\d[\d:.]*)?{_MERIDIEM}")
    is_afternoon = match_pattern(text, r"p\.?\pZ?m\.?$")
    if is_twelve_hour.any():
        rules = ((_MERIDIEM, ""), (r"^\d+$", r"\0:00"), (_TWO_FIELDS, r"\0:00"))
        text = pc.if_else(is_twelve_hour, rewrite_text(text, rules), text)
    text = rewrite_text(text, [*_CLOCK_RULES, (_TWO_FIELDS, r"\10:\2" if is_minutes_first else r"\0:00")])
    text = rewrite_text(text, [(r"^(-?0):(\d:)", r"\1:0\2")])
    is_valid = match_pattern(text, _CLOCK_PATTERN)
    if is_minutes_first:
        is_valid |= match_pattern(text, r"^-?0:\d{1,5}:[0-5]\d(?:\.\d+)?$")
    if not is_valid.all():
        with_units = rewrite_text(text, _UNIT_RULES)
        has_units = match_pattern(with_units, _UNITS_PATTERN) & ~match_pattern(text, _MONTHS_PATTERN)
        text = pc.if_else(has_units, with_units, text)
        is_valid |= has_units

    seconds = np.full(len(text), np.nan)
    durations = pd.to_timedelta(text.filter(is_valid).to_numpy(zero_copy_only=False), errors="coerce")
    seconds[is_valid] = durations.to_numpy() / np.timedelta64(1, "s")
    half_day = SECONDS_PER_DAY / 2
    seconds[is_twelve_hour & (seconds >= half_day + SECONDS_PER_HOUR)] = np.nan
    return np.where(is_twelve_hour, seconds % half_day + half_day * is_afternoon, seconds)


def infer_minutes_first(text: Column) -> bool:
    """Return whether the texts with two fields are minutes and seconds, as race times are."""
    if match_pattern(text, r"^-?\d+:\d\d[.,]\d").any():
        return True
    two_fields = text.filter(match_pattern(text, _TWO_FIELDS))
    three_fields = text.filter(match_pattern(text, r"^-?\d+:\d\d:\d\d"))
    if len(two_fields) == 0 or len(three_fields) == 0:
        return False
    # A first field above 24 counts minutes if the cells that do have hours stay within a day.
    exceeds_day = [(parse_seconds(cells) > SECONDS_PER_DAY).any() for cells in (two_fields, three_fields)]
    return exceeds_day == [True, False]
