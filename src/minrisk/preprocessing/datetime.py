"""The schema of a column of dates or timestamps, which are parsed as days since 1970 in UTC.

Text is rewritten into a few fixed formats for pandas. Its format-free parser is not used: that reverses
the sign of GMT+2, and takes the century and omitted fields from today's date.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta, timezone, tzinfo
from typing import ClassVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.clock import SECONDS_PER_DAY, parse_seconds
from minrisk.preprocessing.errors import AmbiguousCellError
from minrisk.preprocessing.parsing import (
    NO_HINTS,
    Column,
    FactorizedColumn,
    NotationHints,
    broadcast_to_rows,
    decode_dictionary,
    is_date,
    is_text,
    normalize_column,
    rewrite_text,
)
from minrisk.runtime.arrays import Array, FloatArray

_TIMESTAMP = np.dtype("datetime64[us]")
_NOT_A_TIME = np.datetime64("NaT", "us")

# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
# Each name and its abbreviations. "jui" could be June or July.
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, start=1)
    for name in names.split()
    for length in (3, 4, len(name))
    if name[:length] != "jui"
}
_WEEKDAY = re.compile(r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |[a-z-]+\.?, (?=\d\d?\D))")
_FILLERS = re.compile(r"(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:of|de|del|the)\b|[,日일]|\.$")
# A month's name is replaced by M and its number. Each pattern's groups fill the format beside it.
_YEAR = r"(\d{4}|\d\d)"
_GAP = "[-/. ]*"
_MONTH = rf"{_GAP}M(\d\d){_GAP}"
_DATE_FORMATS = (
    (r"(\d{4})[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)", "%Y %m %d"),
    (r"((?:19|20)\d\d)(\d\d)(\d\d)", "%Y %m %d"),
    (rf"(\d{{4}}){_MONTH}(\d\d?)", "%Y %m %d"),
    (rf"(\d\d?){_MONTH}'?{_YEAR}", "%d %m %Y"),
    (rf"{_MONTH}(\d\d?)[-/. ]+'?{_YEAR}", "%m %d %Y"),
    (rf"{_MONTH}(\d{{4}})", "%m %Y"),
    (r"M(\d\d)(?:-| ?')(\d\d)", "%m %Y"),
    (rf"(\d{{4}}){_MONTH}", "%Y %m"),
    (r"((?:19|20)\d\d)(?:[-/m]|年)(\d\d|\d(?=月))月?", "%Y %m"),
    (r"(\d\d?)/((?:19|20)\d\d)", "%m %Y"),
    (r"((?:19|20)\d\d)-?w(\d\d)", "%G %V"),
)
_COMPILED_FORMATS = [(re.compile(pattern), date_format) for pattern, date_format in _DATE_FORMATS]
# With points or hyphens and a short year, two digits are required, since 1.2.10 is a version number.
_NUMERIC_DATE = re.compile(
    rf"(\d\d?)/(\d\d?)/{_YEAR}|(\d\d?)[-.] ?(\d\d?)[-.] ?(\d{{4}})|(\d\d)[-.](\d\d)[-.](\d\d)"
)
_QUARTER = re.compile(r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])|q(?P<leading>[1-4])[-/ ]?(?P<trailing>\d{4})")
_MAX_DATE_LENGTH = 60

_CLOCK = r"(?:\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\pZ?[ap]\.?\pZ?m\b\.?)?|\d\d?\pZ?[ap]m\b)"
_TIMESTAMP_RULES = (
    (r"^(\d{8})[T ]?(\d\d)(\d\d)(\d\d)(\D|$)", r"\1 \2:\3:\4\5"),  # 20230105T101500
    (r"^(\d+[-./]\d+[-./]\d+)[-T ](\d\d?)\.(\d\d)\.(\d\d)", r"\1 \2:\3:\4"),  # 2023-01-05-10.15.00
    (r"^(.*[A-Za-z] +\d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$", r"\1 \3 \2"),  # Jan 5 10:15:00 UTC 2023
    (rf"(?i)^({_CLOCK}),? (\d.*\d\d)$", r"\2 \1"),  # 10:15 05/01/2023
)
_TIMESTAMP_PATTERN = rf"(?i)^(?P<date>.*?)(?:,? (?:at|um|à|-) |,?\pZ+|[T:_,])(?P<clock>{_CLOCK})(?P<zone>.*)$"
_ISO_PATTERN = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:\d\d)?)?$"

_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+])([01]?\d)(?::?([0-5]\d))?(?: ?[(\[].*| [a-z]+)?", re.IGNORECASE)
_ZONE_HOURS = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "SAST": 2,
    "IST": 5.5,
    "SGT": 8,
    "HKT": 8,
    "JST": 9,
    "KST": 9,
    "AWST": 8,
    "ACST": 9.5,
    "ACDT": 10.5,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "BRT": -3,
    "AST": -4,
    "ADT": -3,
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AKST": -9,
    "AKDT": -8,
    "HST": -10,
}


@dataclass(frozen=True)
class DateSchema:
    """How the cells of one column are parsed as days since 1970.

    Attributes
    ----------
    day_first : bool or None
        Whether 03/04/2024 is 3 April, or None if training did not show the order.
    time_zone : str or None
        The zone of the training cells, which applies to a cell that has none. None stands for UTC.
    missing_words : list of str
        Words, in lower case, that mean "missing" in this column.
    is_notation_stored : bool
        False for version 1 model files, which leave the order to be inferred from each table.
    """

    kind: ClassVar[str] = "date"
    name: str
    day_first: bool | None = None
    time_zone: str | None = None
    missing_words: list[str] = field(default_factory=list)
    is_notation_stored: bool = True

    def parse(self, column: Column, hints: NotationHints = NO_HINTS) -> FloatArray:
        """Return the cells as days, with NaN where missing. Raise CellError for an invalid cell."""
        column = cast_iso_timestamps(decode_dictionary(normalize_column(column)))
        if is_date(column):
            timestamps = column.to_numpy(zero_copy_only=False).astype(_TIMESTAMP)
            has_zone = pa.types.is_timestamp(column.type) and column.type.tz is not None
            return _convert_to_days(timestamps, None if has_zone else self.time_zone)

        cells = FactorizedColumn.from_column(self.name, column, self.missing_words)
        readings = read_date_notation(cells.text, self.time_zone)
        cells.validate(~readings.is_date, "dates", "category")
        day_first = self.day_first if hints.day_first is None else hints.day_first
        if day_first is None and not self.is_notation_stored:
            day_first = readings.infer_day_first()
        if day_first is None:
            is_ambiguous = np.abs(readings.days[True] - readings.days[False]) > 0
            cells.validate(is_ambiguous, "start with the day or the month", "day_first", AmbiguousCellError)
            days = np.fmax(readings.days[True], readings.days[False])
        else:
            days = readings.days[day_first]
            cells.validate(np.isnan(days), f"dates with the {_describe_order(day_first)}", "day_first")
        return broadcast_to_rows(days, cells.text_indices)

    def describe(self) -> str:
        """Return the notation in a few words."""
        details = [] if self.day_first is None else [_describe_order(self.day_first)]
        if self.time_zone:
            details.append(f"time zone {self.time_zone}")
        return ", ".join(details)


@dataclass(frozen=True)
class DateReadings:
    """The possible readings of some texts.

    `days` maps each value of `day_first` to the days since 1970, with NaN where that order is invalid.
    `time_zone` is the most frequent zone in the texts.
    """

    days: dict[bool, FloatArray]
    time_zone: str | None

    @property
    def is_date(self) -> Array:
        """A mask of the texts that are dates in either order."""
        return ~np.isnan(self.days[True]) | ~np.isnan(self.days[False])

    def infer_day_first(self) -> bool | None:
        """Return the order in which more texts are valid, or None if each is valid in both."""
        day_count = np.count_nonzero(self.is_date & np.isnan(self.days[False]))
        month_count = np.count_nonzero(self.is_date & np.isnan(self.days[True]))
        return None if day_count == month_count == 0 else bool(day_count >= month_count)


def cast_iso_timestamps(column: Column) -> Column:
    """Return a column of ISO 8601 text as timestamps, or any other column unchanged (the fast path)."""
    if not is_text(column):
        return column
    is_iso = pc.match_substring_regex(column, f"{_ISO_PATTERN}|^$")
    if is_iso.false_count == 0:
        text = pc.if_else(pc.equal(pc.binary_length(column), 0), None, column)
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                text[:100].cast(pa.timestamp("us", zone))  # Arrow is slow to reject a long column.
                return text.cast(pa.timestamp("us", zone))
    return column


def read_date_notation(text: Column, default_zone: str | None = None) -> DateReadings:
    """Return the readings of each of the trimmed texts. `default_zone` applies to those without a zone."""
    text = rewrite_text(text, _TIMESTAMP_RULES)
    date_text, clock_text, zone_text = pc.extract_regex(text, _TIMESTAMP_PATTERN).flatten()
    # Each part has far fewer distinct values than the timestamps have.
    dates = pc.coalesce(date_text, text).dictionary_encode()
    clocks = clock_text.fill_null("0:00").dictionary_encode()
    zones = pc.utf8_trim_whitespace(zone_text.fill_null("")).dictionary_encode()

    seconds = parse_seconds(rewrite_text(clocks.dictionary, [(r"([.,]\d{6})\d+", r"\1")]))
    seconds[seconds > SECONDS_PER_DAY] = np.nan
    times = np.round(seconds * 1e6).astype("timedelta64[us]")[clocks.indices.to_numpy()]
    zone_indices = zones.indices.to_numpy()
    zone_rows = {
        zone: np.flatnonzero(zone_indices == index)
        for index, zone in enumerate(zones.dictionary.to_pylist())
        if not zone or parse_time_zone(zone) is not None
    }
    days = {}
    for day_first, midnights in _parse_calendar_dates(dates.dictionary.to_pylist()).items():
        timestamps = midnights[dates.indices.to_numpy()] + times
        days[day_first] = np.full(len(text), np.nan)
        for zone, rows in zone_rows.items():
            days[day_first][rows] = _convert_to_days(timestamps[rows], zone or default_zone)
    zone_counts = Counter({zone: len(rows) for zone, rows in zone_rows.items() if zone})
    return DateReadings(days, zone_counts.most_common(1)[0][0] if zone_counts else None)


def parse_time_zone(text: str) -> tzinfo | None:
    """Return the zone that an offset, an abbreviation or an IANA name stands for, or None."""
    if text.upper() in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[text.upper()]))
    if offset := _OFFSET.fullmatch(text):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    if re.fullmatch(r"[A-Z][A-Za-z]{1,20}(?:/[A-Z][\w+-]{1,30}){0,2}", text):
        with suppress(ZoneInfoNotFoundError, OSError, ValueError):
            return ZoneInfo(text)
    return None


def _convert_to_days(timestamps: Array, zone: str | None) -> FloatArray:
    """Return the days since 1970 in UTC of wall-clock `timestamps` in `zone`."""
    if zone is not None:
        is_daylight_time = np.ones(len(timestamps), bool)  # for the hour that a clock change repeats
        local = pd.DatetimeIndex(timestamps).tz_localize(
            parse_time_zone(zone), ambiguous=is_daylight_time, nonexistent="shift_forward"
        )
        timestamps = local.to_numpy(_TIMESTAMP)
    return (timestamps - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _parse_calendar_dates(texts: list[str]) -> dict[bool, Array]:
    """Return the midnight of each date, or NaT, for each value of `day_first`."""
    fields_by_format: dict[str | None, dict[int, str]] = defaultdict(dict)
    for index, text in enumerate(texts):
        if len(text) <= _MAX_DATE_LENGTH and (match := _match_date_format(text)):
            date_format, fields = match
            fields_by_format[date_format][index] = fields
    midnights = {day_first: np.full(len(texts), _NOT_A_TIME) for day_first in (True, False)}
    for day_first, numeric_format in ((True, "%d %m %Y"), (False, "%m %d %Y")):
        for date_format, fields_by_index in fields_by_format.items():
            parsed = _convert_fields(list(fields_by_index.values()), date_format or numeric_format)
            midnights[day_first][list(fields_by_index)] = parsed
    return midnights


def _convert_fields(fields: list[str], date_format: str) -> Array:
    if date_format == "%G %V":  # A week stands for its Monday.
        return _convert_fields([f"{week} 1" for week in fields], "%G %V %u")
    midnights = pd.to_datetime(fields, format=date_format, errors="coerce").to_numpy(_TIMESTAMP, copy=True)
    if date_format.endswith("%Y"):
        # %y has the fixed pivot of POSIX: 69 is 1969, and 68 is 2068.
        is_short = np.array([text[-3] == " " for text in fields])
        short_fields = np.array(fields, object)[is_short]
        short_format = date_format.replace("%Y", "%y")
        midnights[is_short] = pd.to_datetime(short_fields, format=short_format, errors="coerce").to_numpy()
    return midnights


def _match_date_format(text: str) -> tuple[str | None, str] | None:
    """Return a date's format and its fields. The format is None if it depends on `day_first`."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = unicodedata.normalize(
            "NFC", "".join(char for char in letters if not unicodedata.combining(char))
        )
    text = text.lower()
    if text[:1].isalpha() and text.partition(",")[0] not in _MONTHS:
        text = _WEEKDAY.sub("", text)
    text = " ".join(_FILLERS.sub(" ", text).split())
    if match := _NUMERIC_DATE.fullmatch(text):
        return None, " ".join(filter(None, match.groups()))
    if match := _QUARTER.fullmatch(text):
        month = 3 * int(match["quarter"] or match["leading"]) - 2
        return "%Y %m", f"{match['year'] or match['trailing']} {month}"
    text = re.sub("[a-z]{3,}", lambda word: f"M{_MONTHS.get(word[0], 0):02}", text)
    for pattern, date_format in _COMPILED_FORMATS:
        if match := pattern.fullmatch(text):
            return date_format, " ".join(match.groups())
    return None


def _describe_order(day_first: bool) -> str:
    return "day first" if day_first else "month first"
