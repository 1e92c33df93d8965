"""Substitution of shared text into docstrings, so that each shared parameter is described once."""

from string import Template
from typing import Protocol


class DocstringDecorator(Protocol):
    def __call__[Target](self, target: Target, /) -> Target: ...


def substitute_docstring(**sections: str) -> DocstringDecorator:
    """Return a decorator that replaces each `$name` in a docstring by `sections[name]`.

    Write `$name` on a line of its own, and the section's text without indentation.
    """
    stripped = {name: text.strip() for name, text in sections.items()}

    def decorate[Target](target: Target) -> Target:
        if target.__doc__:  # `python -OO` removes docstrings.
            target.__doc__ = Template(target.__doc__).substitute(stripped)
        return target

    return decorate
