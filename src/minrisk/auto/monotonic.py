"""Translates `monotonic_cst` from columns to features.

Each admitted model has a monotone likelihood ratio in one score, and that score is monotone in the column.
Unlike monotone tail probabilities alone, this is preserved by log-linear pooling and by any priors.
"""

from collections.abc import Hashable, Mapping
from itertools import accumulate
from numbers import Real
from typing import NamedTuple

from minrisk.preprocessing.column_encoders import NumberEncoder
from minrisk.preprocessing.parsing import find_name
from minrisk.preprocessing.raw_table import format_label
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.messages import format_values


class MonotoneFeatures(NamedTuple):
    """Indices into the one-hot features."""

    signs: dict[int, int]  # of the constrained columns' values
    excluded: list[int]  # their cycles and indicators of extreme values, which are not monotone


def read_monotonic_signs(monotonic_cst: Mapping[Hashable, int] | None) -> dict[Hashable, int]:
    """Return the entries of the parameter that are 1 or -1."""
    if monotonic_cst is None:
        return {}
    if not isinstance(monotonic_cst, Mapping) or not all(
        isinstance(sign, Real) and sign in (-1, 0, 1) for sign in monotonic_cst.values()
    ):
        raise ValueError(f"monotonic_cst must map column names to 1, -1 or 0, not {monotonic_cst!r}.")
    return {label: int(sign) for label, sign in monotonic_cst.items() if sign}


def locate_monotone_features(signs: Mapping[Hashable, int], encoder: TableEncoder) -> MonotoneFeatures:
    """Return the features of the constrained columns. One that is left out has no effect, so it complies."""
    features = MonotoneFeatures({}, [])
    ends = accumulate(column.width for column in encoder.columns_)
    columns = {column.name: (column, end) for column, end in zip(encoder.columns_, ends, strict=True)}
    for label, sign in signs.items():
        name = _resolve_name(label, encoder)
        if name not in columns:
            continue
        column, end = columns[name]
        if not isinstance(column, NumberEncoder):
            raise ValueError(
                f"A monotonic constraint needs numbers, dates or times, but {name!r} has the kind "
                f"{column.kind!r}. Convert it to numbers."
            )
        start = end - column.width
        if features.signs.setdefault(start, sign) != sign:
            raise ValueError(f"{name!r} is constrained to be both increasing and decreasing.")
        features.excluded.extend(range(start + 1 + column.had_missing, end))
    return features


def _resolve_name(label: Hashable, encoder: TableEncoder) -> str:
    names = encoder.input_names_
    candidates = [format_label(label)] if encoder.schema_.has_names else [format_label(label), f"x{label}"]
    for candidate in candidates:
        if (index := find_name(candidate, names)) is not None:
            if encoder.columns_[0].kind == "sparse":
                raise ValueError("monotonic_cst does not apply to a wide sparse matrix.")
            return names[index]
    raise ValueError(f"monotonic_cst names {label!r}, but the columns are {format_values(names)}.")
