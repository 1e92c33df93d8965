"""Parsing of a cost that is a linear expression in a table's columns, such as `0.6*Amount + 50`.

The text is parsed to a syntax tree and is never evaluated as code.
"""

import ast
import math
import re

MAX_EXPRESSION_LENGTH = 500
_TOKEN = re.compile(
    r"`(?P<quoted>[^`]+)`|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[^\W\d][\w.]*)"
)

# The coefficient of each column by name, with the constant term under None.
type LinearForm = dict[str | None, float]


def parse_cost_expression(text: str) -> LinearForm:
    """Return the linear form that `text` states. Backticks quote a name that has spaces or symbols."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"it has {len(text):,} characters, and the limit is {MAX_EXPRESSION_LENGTH}")
    # Placeholders keep Python's keywords and number syntax from applying to the user's tokens.
    operands: dict[str, LinearForm] = {}

    def replace_token(token: re.Match[str]) -> str:
        placeholder = f"operand{len(operands)}"
        number = token["number"]
        operands[placeholder] = {None: float(number)} if number else {token["quoted"] or token["name"]: 1.0}
        return f" {placeholder} "

    source = _TOKEN.sub(replace_token, text).strip()
    try:
        if "#" in source:  # Python would drop the rest as a comment.
            raise SyntaxError
        tree = ast.parse(source, mode="eval")
    except SyntaxError:
        raise ValueError(
            "it is not a number or a sum such as 0.6*Amount + 50. Put backticks around a name with spaces"
        ) from None
    form = _reduce(tree.body, operands)
    if not all(map(math.isfinite, form.values())):
        raise ValueError("it is not finite")
    return form


def _reduce(node: ast.expr, operands: dict[str, LinearForm]) -> LinearForm:
    match node:
        case ast.Name(id=placeholder) if placeholder in operands:
            return operands[placeholder]
        case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
            return _scale(_reduce(operand, operands), -1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right=right):
            return _combine(_reduce(left, operands), operator, _reduce(right, operands))
        case ast.Call():
            raise ValueError(
                "it has a function call. Compute that value in a new column, and name the column"
            )
    raise ValueError("it may use only numbers with a decimal point, column names, parentheses and + - * /")


def _combine(left: LinearForm, operator: ast.operator, right: LinearForm) -> LinearForm:
    if isinstance(operator, ast.Add | ast.Sub):
        right = _scale(right, -1 if isinstance(operator, ast.Sub) else 1)
        return {name: left.get(name, 0) + right.get(name, 0) for name in left | right}
    if isinstance(operator, ast.Div):
        if right.keys() != {None} or not right[None]:
            raise ValueError("it divides by a column or by zero, and it must be linear in the columns")
        return _scale(left, 1 / right[None])
    if left.keys() == {None}:
        return _scale(right, left[None])
    if right.keys() == {None}:
        return _scale(left, right[None])
    raise ValueError("it has a product of columns. Compute that product in a new column, and name the column")


def _scale(form: LinearForm, factor: float) -> LinearForm:
    return {name: factor * coefficient for name, coefficient in form.items()}
