"""Splits a formula into its response, fixed terms, offsets and random intercepts.

formulaic parses the fixed terms. Its grammar has no offsets or random effects, so those are cut out first.
"""

import ast
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from formulaic import SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Token

from minrisk.inference.formula.expressions import is_declarative, parse_expression

_EXAMPLE = '"rating ~ temp + contact"'


class ParsedFormula(NamedTuple):
    """The parts of `response ~ fixed terms + offset(expression) + (1 | column)`."""

    response: str
    fixed_terms: str
    offsets: list[str]
    groupings: list[tuple[str, ...]]  # for each random intercept, the columns that identify its group


def parse_formula(formula: object) -> ParsedFormula:
    """Return the parts of a two-sided formula."""
    if not isinstance(formula, str):
        raise ValueError(f"formula must be a string such as {_EXAMPLE}, not {formula!r}.")
    match _read_tokens(formula):
        case [response, tilde, *_] if response.kind is Token.Kind.NAME and tilde.token.startswith("~"):
            right_side = formula[formula.index("~", tilde.source_start) + 1 :]
        case _:
            raise ValueError(
                f"formula must start with the name of the response column and ~, as in {_EXAMPLE}, but is "
                f"{formula!r}. Put a name that contains spaces in backticks."
            )
    tokens = _read_tokens(right_side)
    offsets = []
    groupings = []
    characters = list(right_side)
    for term in _split_sum(tokens):
        if offset := _read_offset(term):
            offsets.append(offset)
        elif term[0].token == "(" and term[-1].token == ")" and any(map(_is_bar, term)):
            groupings += _read_groupings(term, right_side)
        else:
            continue
        start, stop = _get_span(term)
        characters[start:stop] = "1".ljust(stop - start)
    return ParsedFormula(response.token, "".join(characters), offsets, list(dict.fromkeys(groupings)))


def parse_terms(text: object, parameter: str, available_columns: Iterable[str]) -> SimpleFormula:
    """Return the terms of a right-hand side, with the intercept first. `.` means `available_columns`."""
    if not isinstance(text, str):
        raise ValueError(f'{parameter} must be a string such as "sex + region", not {text!r}.')
    text = text.strip().removeprefix("~")
    tokens = _read_tokens(text)
    _validate_tokens(tokens, parameter)
    try:
        terms = SimpleFormula(
            DefaultFormulaParser(feature_flags=set())
            .get_terms(text, context={"__formulaic_variables_available__": list(available_columns)})
            .root
        )
    except FormulaicError as error:
        raise ValueError(f"Cannot parse {parameter}: {str(error).splitlines()[0]}") from error
    if "1" not in map(str, terms):
        raise ValueError(
            f"{parameter} cannot remove the intercept with - 1 or + 0: the model always has one."
        )
    return terms


def find_code(text: str) -> list[str]:
    """Return the expressions in a formula that are not declarative. This evaluates nothing."""
    return [
        token.token
        for token in _read_tokens(text)
        if token.kind is Token.Kind.PYTHON
        and not is_declarative(parse_expression(_read_offset([token]) or token.token))
    ]


def _read_tokens(text: str) -> list[Token]:
    try:
        return list(tokenize(text))
    except FormulaicError as error:
        raise ValueError(f"Cannot parse {text!r}: {str(error).splitlines()[0]}") from error


def _validate_tokens(tokens: list[Token], parameter: str) -> None:
    for token in tokens:
        if token.kind is Token.Kind.OPERATOR and "~" in token.token:
            raise ValueError(f"{parameter} has a ~ among its terms.")
        is_offset = token.kind is Token.Kind.PYTHON and _read_offset([token])
        if is_offset or _is_bar(token):
            raise ValueError(
                f"{parameter} has a misplaced {token.token!r}. An offset(x) or a random intercept "
                "(1 | group) must be added to the main formula with +."
            )
    for base, following in pairwise(tokens):
        is_power = following.kind is Token.Kind.OPERATOR and following.token in ("**", "^")
        if is_power and base.kind is not Token.Kind.CONTEXT:
            raise ValueError(
                f"In {parameter}, {base.token}{following.token} crosses {base.token} with itself, which "
                f"changes nothing. Write a power as I({base.token}**2)."
            )


def _split_sum(tokens: list[Token]) -> Iterator[list[Token]]:
    """Yield the tokens between the plus and minus signs outside brackets. A minus sign leads its term."""
    term: list[Token] = []
    depth = 0
    for token in tokens:
        if token.kind is Token.Kind.CONTEXT:
            depth += 1 if token.token in "([" else -1
        if not depth and token.kind is Token.Kind.OPERATOR and token.token in ("+", "-"):
            if term:
                yield term
            term = [token] if token.token == "-" else []
        else:
            term.append(token)
    if term:
        yield term


def _is_bar(token: Token) -> bool:
    return token.kind is Token.Kind.OPERATOR and "|" in token.token


def _get_span(term: list[Token]) -> tuple[int, int]:
    return term[0].source_start or 0, (term[-1].source_end or 0) + 1


def _read_offset(term: list[Token]) -> str | None:
    """Return the argument of a term `offset(expression)`."""
    if len(term) == 1 and term[0].kind is Token.Kind.PYTHON:
        match parse_expression(term[0].token):
            case ast.Call(func=ast.Name(id="offset"), args=[argument], keywords=[]):
                return ast.unparse(argument)
    return None


def _read_groupings(term: list[Token], source: str) -> list[tuple[str, ...]]:
    """Return the groupings of a random term. `(1 | a/b)` is `(1 | a) + (1 | a:b)`."""
    text = source[slice(*_get_span(term))]
    if [token.token for token in term[1:3]] != ["1", "|"]:
        raise ValueError(
            f"{text} is not a random intercept such as (1 | group). Random slopes are not supported."
        )
    names = term[3:-1:2]
    separators = [token.token for token in term[4:-1:2]]
    is_valid = all(token.kind is Token.Kind.NAME for token in names) and set(separators) <= {":", "/"}
    if not is_valid or len(names) != len(separators) + 1:
        raise ValueError(f"The groups of {text} must be column names joined by : or /.")
    prefixes = accumulate((token.token,) for token in names)
    return [
        prefix for prefix, separator in zip(prefixes, [*separators, "/"], strict=True) if separator == "/"
    ]
