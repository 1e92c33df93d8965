"""The schema of a column of categories."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.parsing import (
    MISSING_TOKENS,
    NO_HINTS,
    Column,
    NotationHints,
    broadcast_to_rows,
    convert_to_text,
    factorize_text,
    is_text,
    normalize_column,
    normalize_text,
    split_mixed_column,
    validate_cells,
)
from minrisk.preprocessing.raw_table import MAX_EXACT_INTEGER
from minrisk.runtime.arrays import FloatArray

# The code of a category that training lacked. The code of a missing cell is NaN.
UNSEEN = -1.0

_TRUE_WORDS = "true t yes y 1 on wahr ja vrai oui verdadero sí si sim vero waar"
_FALSE_WORDS = "false f no n 0 off falsch nein faux non falso não nee onwaar"
BOOLEAN_WORDS = dict.fromkeys(_TRUE_WORDS.split(), 1.0) | dict.fromkeys(_FALSE_WORDS.split(), 0.0)

# Up to this many rows, a dict lookup for each cell is faster than factorizing the column.
_MAX_LOOKUP_ROWS = 32
_MAX_CODE_LENGTH = 40
_NUMBER_PATTERN = re.compile(r"-?\d+(?:\.\d+)?(?P<exponent>e[-+]?\d\d?)?")


@dataclass(frozen=True)
class CategorySchema:
    """How the cells of one column are mapped to the indices of `categories`.

    Attributes
    ----------
    categories : list of str
        The values in training, each in its most frequent spelling.
    declared_order : list of str
        All the levels of an ordered column, including those that training lacked. Empty if unordered.
    is_declared : bool
        Whether the column had a categorical type. Only then do values that differ in case stay distinct.
    missing_category : str or None
        A category such as "NA" that an empty cell maps to, because `pandas.read_csv` turns it into one.
    reads_missing_tokens : bool
        Whether a token such as "NA" is missing rather than unseen. False for version 1 model files.
    """

    kind: ClassVar[str] = "category"
    name: str
    categories: list[str]
    declared_order: list[str] = field(default_factory=list)
    is_declared: bool = False
    missing_category: str | None = None
    reads_missing_tokens: bool = True

    @classmethod
    def infer(cls, name: str, column: Column, weights: FloatArray) -> Self:
        """Return the schema of the rows of a normalized column that have a positive weight."""
        text, text_indices = factorize_text(column)
        missing_weight, *text_weights = np.bincount(text_indices + 1, weights, len(text) + 1).tolist()
        weighted_values = zip(text_weights, text.to_pylist(), strict=True)
        values = [value for weight, value in sorted(weighted_values) if weight > 0]
        is_declared = pa.types.is_dictionary(column.type)
        declared_order = []
        if is_declared and column.type.ordered:
            declared_order = convert_to_text(column.dictionary).drop_null().unique().to_pylist()
        schema = cls(name, [], declared_order, is_declared).with_categories(values)
        tokens = [value for value in schema.categories if value.lower() in MISSING_TOKENS]
        if missing_weight == 0 and len(tokens) == 1:
            return replace(schema, missing_category=tokens[0])
        return schema

    @property
    def ordered(self) -> bool:
        """Whether `categories` are in a declared order."""
        return bool(self.declared_order)

    def with_categories(self, values: Iterable[str]) -> Self:
        """Return a copy that also has the categories `values`. Of two spellings, the later one is kept."""
        values = [*values, *self.categories]
        if not self.is_declared:
            spellings = {normalize_text(value): value for value in values}
            return replace(self, categories=[spellings[key] for key in sorted(spellings)])
        ranks = {value: rank for rank, value in enumerate(self.declared_order)}
        categories = sorted(set(values), key=lambda value: (ranks.get(value, len(ranks)), value))
        return replace(self, categories=categories)

    def parse(self, column: Column, hints: NotationHints = NO_HINTS) -> FloatArray:
        """Return the index of each cell's category, `UNSEEN`, or NaN for a missing cell."""
        first, *others = split_mixed_column(normalize_column(column))
        codes = self._parse_uniform(first)
        for part in others:
            codes = np.fmax(codes, self._parse_uniform(part))
        if self.missing_category is not None:
            codes[np.isnan(codes)] = self._exact_codes[self.missing_category]
        return codes

    def find_unseen(self, column: Column) -> list[str]:
        """Return the distinct values of a normalized column that are not among `categories`."""
        if self.is_declared:
            return [
                value for value in factorize_text(column)[0].to_pylist() if value not in self._exact_codes
            ]
        return factorize_text(column.filter(self.parse(column) == UNSEEN))[0].to_pylist()

    def describe(self) -> str:
        """Return the first few categories."""
        values = format_values(self.categories, 5)
        return f"ordered: {values}" if self.ordered else values

    def _parse_uniform(self, column: Column) -> FloatArray:
        if is_text(column) and len(column) <= _MAX_LOOKUP_ROWS:
            codes = [self._exact_codes.get(cell) for cell in column.to_pylist()]
            if None not in codes:
                return np.array(codes, np.float64)
        text, text_indices = factorize_text(column)
        value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if not pa.types.is_floating(value_type):
            return broadcast_to_rows(np.array(list(map(self._find_code, text.to_pylist()))), text_indices)
        float_codes = list(map(self._find_float_code, text.to_pylist()))
        is_rounded = np.array([code is None for code in float_codes] + [False])[text_indices]
        validate_cells(self.name, column, is_rounded, "codes as text or integers, which floats round")
        return broadcast_to_rows(np.array(float_codes, np.float64), text_indices)

    def _find_code(self, value: str) -> float:
        """Return the code of the category whose spelling is closest to `value`."""
        if (code := self._exact_codes.get(value)) is not None:
            return code
        for get_key, codes in self._inexact_codes:
            if (code := codes.get(get_key(value))) is not None:
                return code
        return np.nan if self.reads_missing_tokens and value.lower() in MISSING_TOKENS else UNSEEN

    def _find_float_code(self, value: str) -> float | None:
        """Return the code of a float that is spelled `value`, or None if several long codes round to it."""
        matches = self._float_codes.get(float(value), [])
        if len(matches) == 1:
            return matches[0]
        return None if matches and abs(float(value)) >= MAX_EXACT_INTEGER else self._find_code(value)

    @cached_property
    def _exact_codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def _inexact_codes(self) -> list[tuple[Callable[[str], Hashable], dict[Hashable, int]]]:
        """Key functions from strict to lenient, each with the codes of the keys that are unique."""
        key_functions: list[Callable[[str], Hashable]] = [normalize_text, _normalize_code]
        if len(self.categories) <= 2 and None not in map(_get_truth_value, self.categories):
            key_functions.append(_get_truth_value)
        lookups = []
        for get_key in key_functions:
            keys = list(map(get_key, self.categories))
            key_counts = Counter(keys)
            lookups.append((get_key, {key: code for code, key in enumerate(keys) if key_counts[key] == 1}))
        return lookups

    @cached_property
    def _float_codes(self) -> dict[float, list[int]]:
        codes: dict[float, list[int]] = {}
        for code, category in enumerate(self.categories):
            if _NUMBER_PATTERN.fullmatch(category):
                codes.setdefault(float(category), []).append(code)
        return codes


def _normalize_code(value: str) -> str:
    """Return a key that survives a spreadsheet or a change of type: 007, 7.0 and 0.7e1 all give 7."""
    if len(value) > _MAX_CODE_LENGTH:
        return value
    value = normalize_text(value)
    if (number := _NUMBER_PATTERN.fullmatch(value)) and number["exponent"] and "." in value:
        value = f"{Decimal(value):f}"
    value = re.sub(r"^(-?)0*(\d+?)(?:[.,]0+)?$", r"\1\2", value)
    value = re.sub(r"(?<=\d)\.0+(?=[\]),])|(?<=:\d\d)\.0+(?!\d)", "", value)  # in intervals and timestamps
    return value.removesuffix(" 00:00:00")


def _get_truth_value(value: str) -> float | None:
    return BOOLEAN_WORDS.get(_normalize_code(value))
