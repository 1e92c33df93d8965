"""The notation of numbers in text: decimal marks, grouping, signs, currencies and units.

This module only removes notation. Arrow converts the remaining digits.
"""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.parsing import (
    Column,
    contains_any,
    convert_to_floats,
    convert_to_text,
    is_missing_token,
    match_pattern,
)
from minrisk.runtime.arrays import Array, FloatArray

PERCENT = "%"
OTHER_MARK = {".": ",", ",": "."}

_SPACERS = r"'\x{2019}\pZ"
_PARTS_PATTERN = (
    r"^(?P<prefix>\D*[A-Za-z]\.|\D*?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_SPACERS}]*\d)?(?:[.,]?[eE][-+]?\d+)?)"
    r"(?P<suffix>.*)$"
)
_CURRENCY_CODES = (
    "aed ars aud bdt bgn brl cad chf clp cny cop czk dkk egp eur gbp ghs hkd huf idr ils inr isk jpy kes krw "
    "mad mxn myr ngn nok nzd pen php pkr pln rmb ron rub sar sek sgd thb try twd tzs uah ugx usd vnd zar "
    "fr ft kč kr ksh lei rm rp rs sfr tl zł \u0440\u0443\u0431 円 元"
)
_CURRENCY_SYMBOLS = "$¢£¥฿\u20a0-\u20c0"
_CURRENCY = rf"(?:[a-z]{{0,3}}[{_CURRENCY_SYMBOLS}]|(?:{'|'.join(_CURRENCY_CODES.split())})\.?)"
_PREFIX = re.compile(
    rf"(?P<limit>[<>≤≥]=?|[~≈])? ?(?P<sign>[-+(])? ?(?P<symbol>{_CURRENCY}|%)? ?(?P<inner_sign>[-+(])? ?",
    re.IGNORECASE,
)
_UNIT = (
    rf"(?:[^\W\d_]|[%‰°/\"'\u2032{_CURRENCY_SYMBOLS}])"
    rf"(?:[^\W\d_]|[%°/.·^ \u2032{_CURRENCY_SYMBOLS}]|(?<=[A-Za-z^])[23](?!\d)){{0,19}}?"
)
_SUFFIX = re.compile(
    r"(?:[.,]-{0,2})?(?P<multiplier>[kKMB]|bn)?(?P<limit>\+)?(?P<inner_close>\))? ?"
    rf"(?P<unit>{_UNIT})??(?P<close>[-)])?"
)
_MULTIPLIERS = {"k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
_UNIT_ALIASES = {
    "usd": "$",
    "us$": "$",
    "eur": "€",
    "euro": "€",
    "gbp": "£",
    "jpy": "¥",
    "inr": "₹",
    "rs": "₹",
    "percent": PERCENT,
    "pct": PERCENT,
    "yr": "year",
    "hr": "h",
    "hour": "h",
    "minute": "min",
    **dict.fromkeys(("st", "nd", "rd"), "th"),
}
# Arrow is slow to reject a long column, so a cast is first tried on this many cells.
_PROBE_CELL_COUNT = 100


class _Affixes(NamedTuple):
    """The meaning of the text before and after the digits of a number."""

    factor: float = np.nan  # the sign times the multiplier, or NaN if the text is not valid
    currency: str = ""
    unit: str = ""
    is_qualified: bool = False


@dataclass(frozen=True)
class NumberReadings:
    """The possible readings of some texts. Each array has one element for each text.

    `values` maps each decimal mark to the numbers as written, with NaN where it does not apply.
    `is_qualified` marks <5, 90+, 3- and 4K, which can also be the names of categories.
    """

    values: dict[str, FloatArray]
    currencies: Array
    units: Array
    is_qualified: Array

    @property
    def is_number(self) -> Array:
        """A mask of the texts that are numbers under either decimal mark."""
        return np.isfinite(self.values["."]) | np.isfinite(self.values[","])

    @property
    def is_ambiguous(self) -> Array:
        """A mask of the texts, such as 1,234, that are a different number under each decimal mark."""
        point_values, comma_values = self.values["."], self.values[","]
        return np.isfinite(point_values) & np.isfinite(comma_values) & (point_values != comma_values)


def read_number_notation(text: Column) -> NumberReadings:
    """Return the readings of each of the trimmed texts."""
    prefixes, digits, suffixes = pc.extract_regex(text, _PARTS_PATTERN).flatten()
    separator = pa.scalar("0", prefixes.type)
    templates = pc.binary_join_element_wise(prefixes, suffixes, separator).dictionary_encode()
    affixes = [_parse_affixes(*template.split("0", 1)) for template in templates.dictionary.to_pylist()]
    template_indices = templates.indices.fill_null(-1).to_numpy()
    factors, currencies, units, is_qualified = (
        np.array(field)[template_indices] for field in zip(*affixes, _Affixes(), strict=True)
    )
    with np.errstate(over="ignore"):
        values = {decimal: factors * _convert_digits(digits, decimal) for decimal in OTHER_MARK}
    return NumberReadings(values, currencies, units, is_qualified)


def convert_plain_numbers(text: Column, decimal: str = ".") -> FloatArray | None:
    """Return the numbers in a column without grouping, units or invalid cells, and otherwise None.

    This is the fast path. Its values equal those of `read_number_notation`.
    """
    if decimal == ",":
        if contains_any(text, "."):
            return None
        text = pc.replace_substring(text, ",", ".")
    if (values := _cast_to_floats(text)) is not None:
        return values
    text = convert_to_text(text)
    return _cast_to_floats(pc.if_else(is_missing_token(text), None, text))


def count_decimal_evidence(text: Column, decimal: str) -> int:
    """Return the number of cells that are numbers only if `decimal` is the decimal mark."""
    mark, other = re.escape(decimal), re.escape(OTHER_MARK[decimal])
    patterns = []
    if contains_any(text, decimal):
        patterns += [
            rf"(?:^|[^A-Za-z]){mark}(?:\d\d?|\d{{4,}})(?:[^\d.,]|$)",
            rf"(?:(?:^|[^\d.,A-Za-z])0?|\d{{4}}|\d[{other}{_SPACERS}]\d{{3}}){mark}\d",
            rf"{mark}\d+[eE][-+]?\d",
        ]
    if contains_any(text, OTHER_MARK[decimal]):
        patterns.append(rf"\d{other}\d{{2,3}}{other}\d{{3}}")
    return int(match_pattern(text, "|".join(patterns)).sum()) if patterns else 0


def _cast_to_floats(text: Column) -> FloatArray | None:
    with suppress(pa.ArrowInvalid):
        if len(text) > _PROBE_CELL_COUNT:
            convert_to_floats(text[:_PROBE_CELL_COUNT])
        return convert_to_floats(text)
    return None


def _convert_digits(digits: Column, decimal: str) -> FloatArray:
    """Return the value of unsigned digits with grouping, or NaN where `decimal` does not fit them."""
    mark = re.escape(decimal)
    group = f"[{OTHER_MARK[decimal]}{_SPACERS}]"
    integer = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    if decimal == ".":
        integer += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # Indian grouping
    is_valid = match_pattern(digits, rf"^(?:(?:{integer})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?$")
    plain = pc.replace_substring(pc.if_else(is_valid, digits, None), OTHER_MARK[decimal], "")
    if contains_any(plain, " '") or not pc.all(pc.string_is_ascii(plain), min_count=0).as_py():
        plain = pc.replace_substring_regex(plain, f"[{_SPACERS}]", "")
    return convert_to_floats(pc.replace_substring(plain, ",", "."))


def _parse_affixes(prefix_text: str, suffix_text: str) -> _Affixes:
    prefix = _PREFIX.fullmatch(_normalize_affix(prefix_text))
    suffix = _SUFFIX.fullmatch(_normalize_affix(suffix_text))
    if prefix is None or suffix is None:
        return _Affixes()
    opening = (prefix["sign"] or "") + (prefix["inner_sign"] or "")
    closing = (suffix["inner_close"] or "") + (suffix["close"] or "")
    if (opening, closing) not in {("", ""), ("+", ""), ("-", ""), ("(", ")"), ("", "-")}:
        return _Affixes()

    currency = _normalize_unit(prefix["symbol"] or "")
    multiplier = (suffix["multiplier"] or "").lower()
    unit = suffix["unit"] or ""
    if multiplier and unit[:1].isalpha() and suffix.end("multiplier") == suffix.start("unit"):
        unit = multiplier + unit  # The k of kg is not a multiplier.
        multiplier = ""
    unit = _normalize_unit(unit)
    if currency == PERCENT:
        unit = currency + unit
        currency = ""
    elif currency and not multiplier and unit in _MULTIPLIERS:
        multiplier = unit
        unit = ""
    elif unit != "ft" and re.fullmatch(_CURRENCY, unit):
        currency = unit
        unit = ""

    sign = -1.0 if opening == "-" or closing else 1.0
    is_qualified = bool(prefix["limit"] or suffix["limit"] or multiplier or closing == "-")
    return _Affixes(sign * _MULTIPLIERS.get(multiplier, 1.0), currency, unit, is_qualified)


def _normalize_affix(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.replace("º", "°"))
    return re.sub(r"\s+", " ", re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", text))


def _normalize_unit(unit: str) -> str:
    """Return one key for kg, KG, kgs and kg."""
    unit = unit.strip(" .").casefold()
    if len(unit) > 2 and unit[-2].isalpha():
        unit = unit.removesuffix("s")
    return _UNIT_ALIASES.get(unit, unit)
