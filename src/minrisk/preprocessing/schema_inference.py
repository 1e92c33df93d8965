"""Inference of the schema of a training table."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from minrisk.preprocessing import identifiers
from minrisk.preprocessing.categorical import CategorySchema
from minrisk.preprocessing.clock import DurationSchema
from minrisk.preprocessing.datetime import DateSchema
from minrisk.preprocessing.errors import AmbiguousCellError, MissingColumnsError, format_values
from minrisk.preprocessing.feature_matrix import MAX_DENSE_WIDTH
from minrisk.preprocessing.kind_inference import (
    find_common_decimal,
    holds_choice_lists,
    holds_version_numbers,
    infer_clock_schema,
    infer_date_schema,
    infer_decimal,
    infer_kind,
    infer_number_schema,
)
from minrisk.preprocessing.number_notation import convert_plain_numbers
from minrisk.preprocessing.numeric import NumberSchema, get_text_cells, parse_numbers
from minrisk.preprocessing.parsed_table import ColumnSchema
from minrisk.preprocessing.parsing import (
    Column,
    NotationHints,
    contains_any,
    factorize_text,
    find_name,
    find_names,
    is_text,
    match_pattern,
    validate_cells,
)
from minrisk.preprocessing.raw_table import RawTable, format_label
from minrisk.preprocessing.sparse import SparseSchema
from minrisk.preprocessing.text import TextSchema, holds_free_text
from minrisk.runtime.arrays import FloatArray, SparseMatrix

KINDS = ("number", "category", "date", "time", "duration", "text", "ignore")

_MIN_UNIQUE_CATEGORIES = 5
_EMPTY = "it is empty"


@dataclass
class InferredColumn:
    """A column's schema with its parsed cells, or the reason to leave it out."""

    name: str
    schema: ColumnSchema | None = None
    values: FloatArray = field(default_factory=lambda: np.empty(0))
    exclusion_reason: str = ""
    notes: list[str] = field(default_factory=list)
    block: SparseMatrix | None = None  # the features of free text or of a sparse matrix


@dataclass
class _Candidate:
    """A training column and its kind."""

    name: str
    column: Column
    kind: str
    is_stated: bool
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)

    def exclude(self, reason: str) -> InferredColumn:
        return InferredColumn(self.name, exclusion_reason=reason)

    def include(self, schema: ColumnSchema, values: FloatArray) -> InferredColumn:
        return InferredColumn(self.name, schema, values, notes=self.notes)


def infer_columns(
    table: RawTable, kinds: Mapping[Hashable, str], weights: FloatArray
) -> list[InferredColumn]:
    """Infer and parse every column of `table`. `kinds` override the inferred kinds."""
    if table.is_sparse and len(table.names) > MAX_DENSE_WIDTH:
        return [_infer_sparse_matrix(table, kinds)]
    stated_kinds = dict.fromkeys(table.find_stored_index(), "ignore") | _resolve_kinds(kinds, table)
    candidates = [_make_candidate(table, index, stated_kinds.get(index)) for index in range(len(table.names))]
    _detect_choice_lists(candidates, table.hints)
    table_decimal = find_common_decimal(each.decimal for each in candidates if each.kind == "number")
    inferred = []
    for candidate in candidates:
        if candidate.kind == "ignore":
            type_reason = f"its cells are of type {candidate.column.type}"
            inferred.append(
                candidate.exclude("it was set to be ignored" if candidate.is_stated else type_reason)
            )
        elif candidate.kind == "category":
            inferred.append(_infer_categories(candidate, weights))
        elif candidate.kind == "text":
            inferred.append(_infer_text(candidate, weights))
        elif candidate.kind == "number":
            inferred.append(_infer_numbers(candidate, table, table_decimal, weights))
        else:
            inferred.append(_infer_temporal(candidate, table.hints, weights))
    return inferred


def infer_auxiliary_columns(
    table: RawTable, labels: Iterable[Hashable], feature_names: Container[str]
) -> list[tuple[NumberSchema, FloatArray]]:
    """Return the schema and the values of each of the columns `labels` that is not a numeric feature."""
    names = [format_label(label) for label in labels]
    indices = [find_name(name, table.names) for name in names]
    if missing := [name for name, index in zip(names, indices, strict=True) if index is None]:
        raise MissingColumnsError(missing, table.names)
    auxiliary = []
    for index in dict.fromkeys(indices):
        if index is not None and table.names[index] not in feature_names:
            column = table.get_column(index)
            schema = infer_number_schema(table.names[index], column, table.hints)
            values = schema.parse(column, replace(table.hints, decimal=schema.decimal))
            auxiliary.append((schema.with_magnitudes(values), values))
    return auxiliary


def _resolve_kinds(kinds: Mapping[Hashable, str], table: RawTable) -> dict[int, str]:
    """Return the stated kinds by column index. Raise ValueError if a name in use is not unique."""
    names = table.names
    stated_kinds: dict[int, str] = {}
    for label, kind in kinds.items():
        if kind not in KINDS:
            raise ValueError(f"The kind of {label!r} must be one of {format_values(KINDS)}, not {kind!r}.")
        name = format_label(label)
        indices = find_names(name, names)
        if not (indices or table.has_names):  # Without names, both 2 and "x2" are the third column.
            indices = [index for index in range(len(names)) if name in (str(index), f"x{index}")]
        if not indices:
            raise ValueError(f"kinds names {label!r}, but the columns are {format_values(names)}.")
        if len(indices) > 1 and kind != "ignore":
            raise ValueError(f"{len(indices)} columns are named {name!r}. Give each a unique name.")
        stated_kinds |= dict.fromkeys(indices, kind)
    name_counts = Counter(name for index, name in enumerate(names) if stated_kinds.get(index) != "ignore")
    if duplicates := sorted(name for name, count in name_counts.items() if count > 1):
        raise ValueError(f"Several columns are named {format_values(duplicates)}. Rename them.")
    return stated_kinds


def _make_candidate(table: RawTable, index: int, stated_kind: str | None) -> _Candidate:
    name = table.names[index]
    column = pa.nulls(0) if stated_kind == "ignore" else table.get_column(index)
    kind = stated_kind or infer_kind(column, table.hints)
    may_hold_codes = not stated_kind and kind == "number" and identifiers.is_named_like_id(name)
    if may_hold_codes and is_text(column) and match_pattern(column, r"[A-Za-z]\d|\d-\d|\d[A-Za-z]").any():
        kind = "category" if convert_plain_numbers(column) is None else kind
    if kind == "category" and not stated_kind and holds_free_text(column):
        kind = "text"
    candidate = _Candidate(name, column, kind, stated_kind is not None)
    if kind == "number" and not stated_kind and holds_version_numbers(column):
        candidate.kind = "category"
        candidate.notes.append(
            f"Read {name!r} as categories: as numbers, cells such as 1.1 and 1.10 would merge."
        )
    elif kind == "number":
        candidate.decimal = infer_decimal(column)
    return candidate


def _detect_choice_lists(candidates: list[_Candidate], hints: NotationHints) -> None:
    """Change the kind of the columns whose commas separate ticked options, as in 1,2."""
    if hints.decimal == ",":
        return
    decimal_counts = Counter(candidate.decimal for candidate in candidates)
    suspects = [
        candidate
        for candidate in candidates
        if candidate.decimal == "," and not candidate.is_stated
        if holds_choice_lists(candidate.column, ".")
    ]
    decimal_counts[","] -= len(suspects)
    table_decimal = hints.decimal or find_common_decimal(+decimal_counts)
    if table_decimal is None and hints.delimiter == ";":
        table_decimal = ","
    for candidate in suspects:
        is_list = holds_choice_lists(candidate.column, table_decimal)
        if is_list is None:
            has_comma = match_pattern(get_text_cells(candidate.column), ",")
            ambiguity = "be a number or a list of choices"
            validate_cells(
                candidate.name, candidate.column, has_comma, ambiguity, "category", AmbiguousCellError
            )
        elif is_list:
            candidate.kind = "category"
            candidate.notes.append(
                f"Read {candidate.name!r} as categories: its cells look like lists of choices."
            )


def _infer_numbers(
    candidate: _Candidate, table: RawTable, table_decimal: str | None, weights: FloatArray
) -> InferredColumn:
    name, column = candidate.name, candidate.column
    text = get_text_cells(column)
    decimal = table.hints.decimal or candidate.decimal or (None if text is None else table_decimal)
    schema = infer_number_schema(name, column, replace(table.hints, decimal=decimal))
    values = schema.parse(column, replace(table.hints, decimal=schema.decimal))
    present = values[(weights > 0) & ~np.isnan(values)]
    if len(present) == 0:
        return candidate.exclude(_EMPTY)

    if table.has_names and not (candidate.is_stated or schema.unit or schema.currency):
        if not identifiers.is_named_like_quantity(name) and identifiers.holds_row_ids(present):
            return candidate.exclude("it looks like an id, with a different integer in each row")
        is_id_name = identifiers.is_named_like_id(name)
        if (is_id_name or identifiers.is_named_like_row_number(name)) and identifiers.holds_integers(present):
            if is_id_name and len(np.unique(present)) < identifiers.MIN_UNIQUE_PROPORTION * len(present):
                candidate.notes.append(f"Read {name!r} as categories, since it is named like an id.")
                return _infer_categories(candidate, weights)
            candidate.notes.append(f"Read {name!r} as numbers. If it is an id, set it to be ignored.")
    if schema.missing_words:
        candidate.notes.append(f"In {name!r}, read {format_values(schema.missing_words)} as missing.")
    if text is not None and (limit := _find_limit(text)):
        candidate.notes.append(f"In {name!r}, read limits such as {limit!r} as their numbers.")
    return candidate.include(schema.with_magnitudes(present), values)


def _find_limit(text: Column) -> str | None:
    """Return the first censored cell, such as <5 or 90+, or None."""
    if not contains_any(text, "<>≤≥+"):
        return None
    is_limit = match_pattern(text, r"[<>≤≥]|\d\+")
    return text[int(is_limit.argmax())].as_py().strip() if is_limit.any() else None


def _infer_temporal(candidate: _Candidate, hints: NotationHints, weights: FloatArray) -> InferredColumn:
    schema: DateSchema | DurationSchema
    if candidate.kind == "date":
        schema = infer_date_schema(candidate.name, candidate.column, hints)
    else:
        schema = infer_clock_schema(candidate.name, candidate.column, candidate.kind)
    values = schema.parse(candidate.column, hints)
    if np.isnan(values[weights > 0]).all():
        return candidate.exclude(_EMPTY)
    if schema.missing_words:
        candidate.notes.append(f"In {schema.name!r}, read {format_values(schema.missing_words)} as missing.")
    return candidate.include(schema, values)


def _infer_text(candidate: _Candidate, weights: FloatArray) -> InferredColumn:
    name, column = candidate.name, candidate.column
    schema = TextSchema.infer(name, column if weights.all() else column.filter(weights > 0))
    if not schema.width:
        return candidate.exclude("it is empty, or its texts have nothing in common")
    notes = [] if candidate.is_stated else [f"Read {name!r} as free text."]
    return InferredColumn(
        name, schema, schema.parse(column), notes=notes, block=schema.compute_features(column)
    )


def _infer_sparse_matrix(table: RawTable, kinds: Mapping[Hashable, str]) -> InferredColumn:
    if kinds:
        raise ValueError(
            f"A sparse matrix with over {MAX_DENSE_WIDTH} columns is read as numbers, so kinds and "
            "group_column do not apply to it."
        )
    matrix = table.read_sparse_matrix()
    schema = SparseSchema.infer(matrix)
    return InferredColumn(
        schema.name, schema, schema.compute_hashes(matrix), block=schema.compute_features(matrix)
    )


def _infer_categories(candidate: _Candidate, weights: FloatArray) -> InferredColumn:
    name, column = candidate.name, candidate.column
    text, text_indices = factorize_text(column if weights.all() else column.filter(weights > 0))
    filled_count = np.count_nonzero(text_indices >= 0)
    if filled_count == 0:
        return candidate.exclude(_EMPTY)
    min_unique_count = max(_MIN_UNIQUE_CATEGORIES, identifiers.MIN_UNIQUE_PROPORTION * filled_count)
    if not candidate.is_stated and len(text) >= min_unique_count:
        return candidate.exclude(
            "it looks like an id or free text, with a different value in nearly every row"
        )
    schema = CategorySchema.infer(name, column, weights)
    if len(schema.categories) < len(text):
        candidate.notes.append(f"In {name!r}, values that differ only in case or spaces count as one.")
    if not (candidate.is_stated or schema.is_declared or candidate.notes) and contains_any(
        text, "0123456789"
    ):
        is_word = np.isnan(parse_numbers(text))
        if 0 < is_word.sum() < len(text) / 2:
            words = format_values(sorted(text.filter(is_word).to_pylist()), 3)
            candidate.notes.append(f"Read {name!r} as categories: among its numbers are {words}.")
    return candidate.include(schema, schema.parse(column))
