"""Formatting of a cost expression."""

import re

from minrisk.targets.cost_expression import LinearForm

_PLAIN_NAME = re.compile(r"[^\W\d]\w*")


def format_linear_form(form: LinearForm) -> str:
    """Return an expression that parses to `form`, to 15 significant digits. The constant is its last term."""
    terms = []
    for name, coefficient in form.items():
        if name is not None and coefficient:
            factor = {1.0: "", -1.0: "-"}.get(coefficient, f"{coefficient:.15g}*")
            terms.append(factor + (name if _PLAIN_NAME.fullmatch(name) else f"`{name}`"))
    if form.get(None) or not terms:
        terms.append(f"{form.get(None) or 0:.15g}")
    return terms[0] + "".join(f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in terms[1:])
