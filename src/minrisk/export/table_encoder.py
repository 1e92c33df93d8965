"""The converters of `TableEncoder`'s column encoders."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from minrisk.export.columns import (
    Column,
    IndicatorColumn,
    RawColumn,
    Table,
    TensorColumn,
    read_number,
    resolve_columns,
    stack_columns,
)
from minrisk.export.program import Tracer, UnsupportedModelError
from minrisk.export.tensor import (
    TextLookup,
    apply,
    clip,
    convert_to_indicator,
    is_missing,
    select_rows,
    where,
)
from minrisk.preprocessing.categorical import BOOLEAN_WORDS, UNSEEN, CategorySchema
from minrisk.preprocessing.column_encoders import CategoryEncoder, NumberEncoder, stack_bounds
from minrisk.preprocessing.parsing import MISSING_TOKENS, normalize_text
from minrisk.preprocessing.table_encoder import TableEncoder


def convert_table_encoder(tracer: Tracer, encoder: TableEncoder, table: Table) -> list[Column]:
    """Return the features of `table`."""
    sources = dict(zip(encoder.input_names_, resolve_columns(table, encoder.input_names_), strict=True))
    features: dict[int, list[Column]] = {}
    numbers: dict[int, NumberEncoder] = {}
    for index, column in enumerate(encoder.columns_):
        if type(column) is CategoryEncoder:
            features[index] = _convert_category(tracer, column, sources[column.name], encoder.output)
        elif type(column) is NumberEncoder:
            sources[column.name] = read_number(tracer, sources[column.name], column.kind)
            numbers[index] = column
        else:
            advice = "Fit the model with that column ignored, or as a category"
            if column.kind == "sparse":
                advice = "Fit the model on a dense table"
            raise UnsupportedModelError(
                f"the {column.kind} column {column.name!r}", f"its encoder has no converter. {advice}"
            )
    if numbers:
        columns = [sources[column.name] for column in numbers.values()]
        converted = _convert_numbers(tracer, list(numbers.values()), columns, encoder.output)
        features.update(zip(numbers, converted, strict=True))
    return [feature for index in sorted(features) for feature in features[index]]


def _convert_numbers(
    tracer: Tracer, encoders: list[NumberEncoder], columns: Sequence[Column], output: str
) -> list[list[Column]]:
    """Return the features of each column. One operation serves all the columns that need it."""
    values = stack_columns(tracer, columns)
    features: list[list[Column]] = [[TensorColumn(values, index)] for index in range(len(encoders))]
    is_onehot = output == "onehot"
    clipped_indices = [index for index, encoder in enumerate(encoders) if is_onehot and encoder.is_clipped]
    lower, upper = stack_bounds([encoders[index] for index in clipped_indices])
    unclipped = values.take(clipped_indices)
    if is_onehot:
        bounded = list(columns)
        clipped = clip(unclipped, lower, upper)
        for position, index in enumerate(clipped_indices):
            bounded[index] = TensorColumn(clipped, position)
        centered = stack_columns(tracer, bounded) - np.array([encoder.mean for encoder in encoders])
        standardized = where(is_missing(values), 0.0, centered / np.array([each.scale for each in encoders]))
        features = [[TensorColumn(standardized, index)] for index in range(len(encoders))]
        missing_indicators = convert_to_indicator(is_missing(values))
        for index, encoder in enumerate(encoders):
            if encoder.had_missing:
                features[index].append(TensorColumn(missing_indicators, index))

    cycles = [(index, period) for index, encoder in enumerate(encoders) for period in encoder.periods]
    turns = values.take([index for index, _ in cycles]) / np.array([period for _, period in cycles])
    angles = 2 * np.pi * (turns - apply("Floor", turns))
    waves = [apply(operator, angles) for operator in ("Sin", "Cos")]
    if is_onehot:
        waves = [where(is_missing(turns), 0.0, wave) for wave in waves]
    for position, (index, _) in enumerate(cycles):
        features[index] += [TensorColumn(wave, position) for wave in waves]

    extreme_indicators = convert_to_indicator((unclipped < lower) | (unclipped > upper))
    for position, index in enumerate(clipped_indices):
        features[index].append(TensorColumn(extreme_indicators, position))
    return features


def _convert_category(tracer: Tracer, encoder: CategoryEncoder, column: Column, output: str) -> list[Column]:
    if not isinstance(column, RawColumn) or column.replacements:
        raise UnsupportedModelError(
            f"the column {encoder.name!r}",
            "TableEncoder reads it as a category after another step changed it",
        )
    category_count = len(encoder.categories)
    exact_codes, caseless_codes = _tabulate_spellings(encoder.schema)
    text = tracer.get_input(column.name, "category")
    codes = TextLookup("TextLookup", (text,), 1, exact_codes, category_count + 1, caseless_codes)
    if output == "codes":
        return [TensorColumn(select_rows(codes, np.append(np.arange(category_count), [np.nan] * 2)[:, None]))]
    return [IndicatorColumn(codes, category_count + 2, code) for code in range(encoder.width)]


def _tabulate_spellings(schema: CategorySchema) -> tuple[dict[str, int], dict[str, int]]:
    """Return the exact and the caseless codes of a `TextLookup`. The code after the categories is missing.

    The schema itself parses each spelling, so that an entry cannot disagree with it.
    """
    categories = schema.categories
    # A database or a data frame with missing cells spells an integer code as 7.0, and drops leading zeros.
    numbers = [category.removesuffix(".0") for category in categories]
    integers = [number.lstrip("0") or "0" for number in numbers if number.isdecimal()]
    integers += [number for number in numbers if number[:1] == "-" and number[1:].isdecimal()]
    alternatives = [*integers, *(f"{integer}.0" for integer in integers), *BOOLEAN_WORDS, "0.0", "1.0"]
    key_counts = Counter(map(normalize_text, categories))
    caseless_spellings = [
        spelling
        for text in ["", *categories, *MISSING_TOKENS, *alternatives]
        if key_counts[normalize_text(text)] <= 1  # Declared categories may differ in case alone.
        for spelling in (text.lower(), normalize_text(text))
    ]

    def parse_spellings(spellings: list[str]) -> dict[str, int]:
        codes = np.nan_to_num(schema.parse(pa.array(spellings, pa.large_string())), nan=len(categories))
        return {text: int(code) for text, code in zip(spellings, codes, strict=True) if code != UNSEEN}

    return parse_spellings(["", *categories]), parse_spellings(caseless_spellings)
