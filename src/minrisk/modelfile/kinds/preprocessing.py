"""The stored classes of the table encoder, and their migration from format version 1.

Version 1 stored no notation, so a migrated column infers its decimal mark and its day order from each table,
as it did when it was written.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from minrisk.modelfile.kinds.base import EstimatorKind, Kind, RecordKind, State
from minrisk.modelfile.validation import get_array, validate_arrays, validate_present

type Predicate = Callable[[object], bool]


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < math.inf


def _is_rate(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value <= 1


def _is_string(value: object) -> bool:
    return isinstance(value, str)


def _is_boolean(value: object) -> bool:
    return isinstance(value, bool)


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_string, value))


def _is_time_zone(value: object) -> bool:
    from minrisk.preprocessing.datetime import parse_time_zone

    return isinstance(value, str) and parse_time_zone(value) is not None


def _allow_none(predicate: Predicate) -> Predicate:
    return lambda value: value is None or predicate(value)


def _validate_fields(fields: State, **predicates: Predicate) -> None:
    """Raise unless each named field is present and satisfies its predicate."""
    validate_present(fields, predicates)
    for name, predicate in predicates.items():
        if not predicate(fields[name]):
            raise ValueError(f"a column's {name} is {repr(fields[name])[:80]}, which is not valid")


_validate_clock_schema = partial(
    _validate_fields, name=_is_string, is_minutes_first=_is_boolean, missing_words=_is_string_list
)
_validate_date_schema = partial(
    _validate_fields,
    name=_is_string,
    day_first=_allow_none(_is_boolean),
    time_zone=_allow_none(_is_time_zone),
    missing_words=_is_string_list,
    is_notation_stored=_is_boolean,
)
_validate_number_schema = partial(
    _validate_fields,
    name=_is_string,
    decimal=lambda value: value in (None, ".", ","),
    currency=_is_string,
    unit=_is_string,
    missing_words=_is_string_list,
    min_magnitude=_allow_none(_is_positive),
    max_magnitude=_allow_none(_is_positive),
    is_notation_stored=_is_boolean,
)


def _validate_category_schema(fields: State) -> None:
    categories = fields.get("categories")
    _validate_fields(
        fields,
        name=_is_string,
        categories=lambda value: bool(value) and _is_string_list(value),
        declared_order=_is_string_list,
        is_declared=_is_boolean,
        missing_category=_allow_none(lambda value: isinstance(categories, list) and value in categories),
        reads_missing_tokens=_is_boolean,
    )


def _validate_category_encoder(fields: State) -> None:
    from minrisk.preprocessing.categorical import CategorySchema

    _validate_fields(fields, schema=lambda value: isinstance(value, CategorySchema), missing_rate=_is_rate)


def _validate_number_encoder(fields: State) -> None:
    from minrisk.preprocessing.clock import DurationSchema
    from minrisk.preprocessing.column_encoders import CYCLE_PERIODS
    from minrisk.preprocessing.datetime import DateSchema
    from minrisk.preprocessing.numeric import NumberSchema

    schema = fields.get("schema")
    if not isinstance(schema, NumberSchema | DateSchema | DurationSchema):
        raise ValueError("a numeric column has no schema")
    periods = CYCLE_PERIODS.get(schema.kind, {})
    _validate_fields(
        fields,
        missing_rate=_is_rate,
        mean=_is_finite,
        scale=_is_positive,
        lower=_allow_none(_is_finite),
        upper=_allow_none(_is_finite),
        cycles=lambda value: isinstance(value, list) and all(cycle in periods for cycle in value),
    )


def _is_positive_vector(value: object) -> bool:
    if not (isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == np.float64):
        return False
    return bool(np.all(np.isfinite(value) & (value > 0)))


def _validate_vocabulary(fields: State) -> None:
    _validate_fields(fields, joined_terms=_is_string, idf=_is_positive_vector)
    terms = str(fields["joined_terms"]).split("\n") if fields["joined_terms"] else []
    if not len(terms) == len(set(terms)) == len(get_array(fields, "idf")):
        raise ValueError("a vocabulary's terms do not match its idf")


def _validate_text_schema(fields: State) -> None:
    from minrisk.preprocessing.text import Vocabulary

    def is_vocabulary(value: object) -> bool:
        return isinstance(value, Vocabulary)

    _validate_fields(fields, name=_is_string, words=is_vocabulary, characters=is_vocabulary)


def _validate_block_encoder(fields: State) -> None:
    from minrisk.preprocessing.sparse import SparseSchema
    from minrisk.preprocessing.text import TextSchema

    _validate_fields(
        fields, schema=lambda value: isinstance(value, TextSchema | SparseSchema), missing_rate=_is_rate
    )


def _validate_table_encoder(parameters: State, fitted: State) -> State:
    from minrisk.preprocessing.column_encoders import BlockEncoder, CategoryEncoder, NumberEncoder
    from minrisk.preprocessing.numeric import NumberSchema

    validate_present(
        fitted, ["columns_", "auxiliary_columns_", "left_out_", "notes_", "input_names_", "n_features_in_"]
    )
    validate_arrays(fitted)
    encoders, names = fitted["columns_"], fitted["input_names_"]
    if not (isinstance(names, list) and _is_string_list(names) and len(names) == fitted["n_features_in_"]):
        raise ValueError("input_names_ does not match n_features_in_")
    if not (isinstance(encoders, list) and encoders):
        raise ValueError("columns_ is not a list of encoders")
    known_names = set(names)
    if not all(isinstance(each, NumberEncoder | CategoryEncoder | BlockEncoder) for each in encoders):
        raise ValueError("columns_ is not a list of encoders")
    if not all(
        len(encoders) == 1 and each.width == len(names) if each.kind == "sparse" else each.name in known_names
        for each in encoders
    ):
        raise ValueError("columns_ does not match input_names_")
    is_block = [isinstance(each, BlockEncoder) for each in encoders]
    if is_block != sorted(is_block):
        raise ValueError("the text columns are not the last of columns_")
    auxiliary = fitted["auxiliary_columns_"]
    if not (isinstance(auxiliary, list) and all(isinstance(each, NumberSchema) for each in auxiliary)):
        raise ValueError("auxiliary_columns_ is not a list of number schemas")
    return fitted


def _migrate_missing_rate(fields: State) -> State:
    """Replace `had_missing`. The rate was not stored, and a rate of 1 never gives a warning."""
    validate_present(fields, ["name", "had_missing"])
    migrated = {name: value for name, value in fields.items() if name not in ("name", "had_missing")}
    return migrated | {"missing_rate": 1.0 if fields["had_missing"] else 0.0}


def _migrate_number_encoder(fields: State) -> State:
    from minrisk.preprocessing.numeric import NumberSchema

    migrated = _migrate_missing_rate(fields)
    schema = NumberSchema(str(fields["name"]), is_notation_stored=False)
    return migrated | {"schema": schema, "lower": None, "upper": None, "cycles": []}


def _migrate_date_encoder(fields: State) -> State:
    from minrisk.preprocessing.datetime import DateSchema

    migrated = _migrate_missing_rate(fields)
    schema = DateSchema(str(fields["name"]), is_notation_stored=False)
    return migrated | {"schema": schema, "lower": None, "upper": None}


def _migrate_category_encoder(fields: State) -> State:
    from minrisk.preprocessing.categorical import CategorySchema

    validate_present(fields, ["categories", "ordered"])
    migrated = _migrate_missing_rate(fields)
    categories = migrated.pop("categories")
    if not (isinstance(categories, list) and categories and _is_string_list(categories)):
        raise ValueError("a column's categories are not a list of strings")
    declared_order = categories if migrated.pop("ordered") else []
    schema = CategorySchema(
        str(fields["name"]), categories, declared_order, is_declared=True, reads_missing_tokens=False
    )
    return migrated | {"schema": schema}


def _migrate_table_encoder(parameters: State, fitted: State) -> tuple[State, State]:
    if not fitted:
        return parameters, fitted
    validate_present(fitted, ["columns_", "left_out_"])
    fitted = fitted | {"auxiliary_columns_": []}
    encoders, left_out = fitted["columns_"], fitted["left_out_"]
    if isinstance(names := fitted.get("feature_names_in_"), np.ndarray):
        return parameters, fitted | {"input_names_": names.tolist()}
    if not (isinstance(encoders, list) and isinstance(left_out, dict)):
        raise ValueError("columns_ or left_out_ has the wrong type")
    return parameters, fitted | {
        "input_names_": [f"x{index}" for index in range(len(encoders) + len(left_out))]
    }


_PACKAGE = "minrisk.preprocessing"

KINDS: dict[str, Kind] = {
    "table-encoder": EstimatorKind(
        f"{_PACKAGE}.table_encoder.TableEncoder", _validate_table_encoder, _migrate_table_encoder
    ),
    "category-coding": RecordKind(
        f"{_PACKAGE}.column_encoders.CategoryEncoder", _validate_category_encoder, _migrate_category_encoder
    ),
    # Only version 1 has this kind. Of two kinds with one class, the later one is written.
    "date-coding": RecordKind(
        f"{_PACKAGE}.column_encoders.NumberEncoder", _validate_number_encoder, _migrate_date_encoder
    ),
    "number-coding": RecordKind(
        f"{_PACKAGE}.column_encoders.NumberEncoder", _validate_number_encoder, _migrate_number_encoder
    ),
    "block-coding": RecordKind(f"{_PACKAGE}.column_encoders.BlockEncoder", _validate_block_encoder),
    "sparse-schema": RecordKind(
        f"{_PACKAGE}.sparse.SparseSchema",
        partial(_validate_fields, name=_is_string, scales=_is_positive_vector),
    ),
    "text-schema": RecordKind(f"{_PACKAGE}.text.TextSchema", _validate_text_schema),
    "vocabulary": RecordKind(f"{_PACKAGE}.text.Vocabulary", _validate_vocabulary),
    "category-schema": RecordKind(f"{_PACKAGE}.categorical.CategorySchema", _validate_category_schema),
    "date-schema": RecordKind(f"{_PACKAGE}.datetime.DateSchema", _validate_date_schema),
    "duration-schema": RecordKind(f"{_PACKAGE}.clock.DurationSchema", _validate_clock_schema),
    "number-schema": RecordKind(f"{_PACKAGE}.numeric.NumberSchema", _validate_number_schema),
    "time-schema": RecordKind(f"{_PACKAGE}.clock.TimeSchema", _validate_clock_schema),
}
