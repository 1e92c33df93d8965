"""Number formats of the report. They return plain text, which the templates escape."""

import math
import unicodedata


def format_number(value: float, reference: float | None = None) -> str:
    """Return `value` to three significant digits, or with the decimal places that `reference` would have.

    Only magnitudes below 1e-6 or from 1e15 are written with an exponent.
    """
    magnitude = abs(value if reference is None else reference)
    if not 1e-6 <= magnitude < 1e15:
        return f"{value:z.3g}"
    decimal_count = max(2 - math.floor(math.log10(magnitude)), 0)
    text = f"{value:z,.{decimal_count}f}"
    if reference is None and "." in text:
        text = text.rstrip("0").rstrip(".")
    return text.replace("-", "\N{MINUS SIGN}")


def format_cost(value: float, reference: float | None = None, *, unit: str | None = None) -> str:
    """As `format_number`, after `unit` if that is a currency symbol, and otherwise before it."""
    text = format_number(value, reference)
    if not unit:
        return text
    if unicodedata.category(unit[-1]) != "Sc":
        return f"{text}\N{NO-BREAK SPACE}{unit}"
    magnitude = text.lstrip("-\N{MINUS SIGN}")
    return f"{text.removesuffix(magnitude)}{unit}{magnitude}"


def format_limit(proportion: float) -> str:
    """Return a proportion that a user stated as a percentage, with all its digits."""
    return f"{100 * proportion:z.6g}%"


def format_percent(proportion: float) -> str:
    """Return `proportion` as a percentage that is "0%" or "100%" only if it is exactly that."""
    if 0 < proportion < 0.001:
        return "<0.1%"
    if 0.999 < proportion < 1 - 1e-12:
        return ">99.9%"
    if 0 < proportion < 0.0995 or 0.99 < proportion <= 0.999:
        return f"{proportion:.1%}"
    return f"{proportion:,.0%}"
