"""Parsing of a label column, and matching of the labels that options and cost files spell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.kind_inference import infer_kind
from minrisk.preprocessing.numeric import parse_numbers
from minrisk.preprocessing.parsing import Column, factorize_text, is_missing_token, validate_cells
from minrisk.runtime.arrays import Array, IndexArray, Label
from minrisk.tables.header import get_spelling_key

NO_MATCH = -1


@dataclass(frozen=True)
class LabelColumn:
    """The index in `levels` of each row's label, or `NO_MATCH` for a row without one."""

    levels: list[Label]
    level_indices: IndexArray
    missing_tokens: list[str]  # the texts, such as NA, that were read as no label


def parse_labels(
    name: str, column: Column, levels: Sequence[Label] | None, mentioned_labels: Sequence[str] = ()
) -> LabelColumn:
    """Match the cells to `levels`, which are inferred if None. Raise CellError for any other label.

    A token such as NA means no label, unless it is among `levels` or `mentioned_labels`.
    """
    text, text_indices = factorize_text(column)
    spellings = text.to_pylist()
    is_missing = is_missing_token(text)
    if levels is None:
        is_missing = is_missing & (np.array(match_labels(spellings, mentioned_labels)) == NO_MATCH)
        row_counts = np.bincount(text_indices + 1, minlength=len(spellings) + 1)[1:]
        levels = _infer_levels(column, text, is_missing, row_counts)
    level_indices = np.array(match_labels(spellings, levels), dtype=np.intp)
    is_unmatched = level_indices == NO_MATCH
    is_invalid_row = np.append(is_unmatched & ~is_missing, False)[text_indices]
    validate_cells(name, column, is_invalid_row, f"one of {format_values(levels)}")
    row_level_indices = np.append(level_indices, NO_MATCH)[text_indices]
    return LabelColumn(list(levels), row_level_indices, text.filter(is_unmatched).to_pylist())


def convert_to_levels(spellings: Sequence[str]) -> list[Label]:
    """Return the labels as numbers if they all are, and otherwise as text."""
    numbers = [key for key in map(get_spelling_key, spellings) if isinstance(key, float)]
    if len(numbers) < len(spellings):
        return list(spellings)
    if all(number.is_integer() for number in numbers):
        return list(map(int, numbers))
    return list(numbers)


def match_labels(spellings: Sequence[str], levels: Sequence[Label]) -> list[int]:
    """Return each spelling's index in `levels`, or `NO_MATCH`. An exact match takes precedence."""
    exact_indices = {str(level): index for index, level in enumerate(levels)}
    indices_by_key: dict[str | float, int] = {}
    for index, level in enumerate(levels):
        key = get_spelling_key(str(level))
        indices_by_key[key] = NO_MATCH if key in indices_by_key else index
    return [
        exact_indices.get(spelling.strip(), indices_by_key.get(get_spelling_key(spelling), NO_MATCH))
        for spelling in spellings
    ]


def _infer_levels(column: Column, text: Column, is_missing: Array, row_counts: IndexArray) -> list[Label]:
    """Return the sorted labels, each in its most frequent spelling among the distinct `text`."""
    spellings = text.to_pylist()
    keys = list(map(get_spelling_key, spellings))
    is_number = np.array([isinstance(key, float) for key in keys], dtype=bool)
    if is_number.any() and infer_kind(column) == "number":
        # A rare word among numbers is a typing error. As a level, it would turn all the levels into text.
        is_word = np.isnan(parse_numbers(text)) & ~is_number
        is_level = ~is_word | (is_missing_token(text) & ~is_missing)
    else:
        # Among words, "none" is the lowest grade far more often than a missing label.
        is_none = np.array([key == "none" for key in keys], dtype=bool)
        is_level = ~is_missing | (is_none & ~is_number.any())
    rarest_first = sorted(np.flatnonzero(is_level), key=lambda index: (row_counts[index], spellings[index]))
    spellings_by_key = {keys[index]: spellings[index] for index in rarest_first}
    return np.sort(np.array(convert_to_levels(list(spellings_by_key.values())), dtype=object)).tolist()
