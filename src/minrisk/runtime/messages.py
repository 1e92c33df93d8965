"""Helpers for the errors and warnings that users see."""

import os
import warnings
from collections.abc import Iterable

import numpy as np

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep


def format_values(values: Iterable[object], max_count: int = 12) -> str:
    """Return `values` as a Python list literal, truncated after `max_count` items."""
    items = [value.item() if isinstance(value, np.generic) else value for value in values]
    shown = ", ".join(repr(item) for item in items[:max_count])
    return f"[{shown}]" if len(items) <= max_count else f"[{shown}, ... {len(items) - max_count} more]"


def validate_choice(name: str, value: object, choices: Iterable[str | bool], alternative: str = "") -> None:
    """Raise unless the parameter `name` is one of `choices`. `alternative` describes other valid values."""
    choices = list(choices)
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise ValueError(f"{name} must be {alternative}{' or '.join(map(repr, choices))}, not {value!r}.")


def warn_user(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that is attributed to the nearest caller outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
