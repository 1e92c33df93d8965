"""The expressions inside a formula, such as `log(income)` or `cr(age, df=4)`.

A declarative expression consists of columns, literals, arithmetic, comparisons and the calls in
`FUNCTIONS`. It is interpreted from its syntax tree and never compiled, so a model file may contain it.
formulaic evaluates any other expression as Python code.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import ContrastsRegistry
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

# What each stateful call learned from the training rows, such as a spline's knots, by the call's text.
type TransformState = dict[str, dict[str, object]]
type Function = Callable[..., object]


def _build_cubic_spline(name: str, *arguments: object, **keywords: object) -> FactorValues:
    """Return formulaic's basis, marked as spanning the intercept unless a constraint removes that."""
    basis = TRANSFORMS[name](*arguments, **keywords)
    return FactorValues(basis, spans_intercept=keywords.get("constraints") is None, drop_field=1)


_STATEFUL_FUNCTIONS: dict[str, Function] = {
    "bs": partial(TRANSFORMS["bs"], extrapolation="extend"),  # New rows may lie outside the training range.
    **{name: partial(_build_cubic_spline, name) for name in ("cr", "cs", "cc")},
    **{name: TRANSFORMS[name] for name in ("poly", "center", "scale", "standardize")},
}
_CONTINUOUS_FUNCTIONS: dict[str, Function] = {
    name: vars(np)[name]
    for name in [
        "log",
        "log1p",
        "log2",
        "log10",
        "exp",
        "expm1",
        "exp2",
        "sqrt",
        "cbrt",
        "square",
        "power",
        "abs",
        "sin",
        "cos",
        "tan",
        "tanh",
    ]
} | {"arcsinh": np.arcsinh, "minimum": np.minimum, "maximum": np.maximum, "clip": np.clip}
_STEP_FUNCTIONS: dict[str, Function] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "sign": np.sign,
    "where": np.where,
}
_NUMPY_FUNCTIONS = _CONTINUOUS_FUNCTIONS | _STEP_FUNCTIONS
_CONTRASTS: dict[str, Function] = {
    "contr.treatment": ContrastsRegistry.treatment,
    "contr.sum": ContrastsRegistry.sum,
    "contr.helmert": ContrastsRegistry.helmert,
    "contr.diff": ContrastsRegistry.diff,
    "contr.poly": ContrastsRegistry.poly,
    "contr.SAS": ContrastsRegistry.SAS,
    **{name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")},
}
FUNCTIONS: dict[str, Function] = {
    "C": TRANSFORMS["C"],
    "I": TRANSFORMS["I"],
    **_STATEFUL_FUNCTIONS,
    **_CONTRASTS,
    **_NUMPY_FUNCTIONS,
    **{f"np.{name}": function for name, function in _NUMPY_FUNCTIONS.items()},
}
_OPERATORS: dict[type[ast.AST], Function] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_STRING_OR_QUOTED_NAME = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")


def quote_column(name: str) -> str:
    """Return the expression that reads the column `name`."""
    return f"Q({name!r})"


def parse_expression(expression: str) -> ast.expr:
    """Return the syntax tree of `expression`, in which a name in backticks is a call of `Q`."""
    source = _STRING_OR_QUOTED_NAME.sub(lambda match: match[1] or quote_column(match[2]), expression)
    try:
        tree = ast.parse(source.strip(), mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"The expression {expression!r} is not valid: {error.msg}.") from error
    if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
        raise ValueError(f"The expression {expression!r} uses ^. Write a power with **, as in I(age**2).")
    return tree


def get_column_name(node: ast.AST) -> str | None:
    """Return the column that `node` reads, if it is a name or a call of `Q`."""
    match node:
        case ast.Name(id=name) if name not in _CONTRASTS:
            return name
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))], keywords=[]):
            return name
    return None


def find_columns(node: ast.AST) -> Iterator[str]:
    """Yield the names that the expression reads as values, from left to right."""
    if (name := get_column_name(node)) is not None:
        yield name
    elif not (isinstance(node, ast.Attribute) and ast.unparse(node).startswith(("np.", "contr."))):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.Call) and child is node.func and isinstance(child, ast.Name)):
                yield from find_columns(child)


def find_categorical_column(node: ast.expr) -> str | None:
    """Return the column `x` of an expression `C(x, ...)`."""
    match node:
        case ast.Call(func=ast.Name(id="C"), args=[argument, *_]):
            return get_column_name(argument)
    return None


def is_continuous(tree: ast.expr) -> bool:
    """Return whether the expression has no comparison or step function."""
    return not any(
        isinstance(node, ast.Compare | ast.FloorDiv | ast.Mod)
        or (isinstance(node, ast.Call) and ast.unparse(node.func).removeprefix("np.") in _STEP_FUNCTIONS)
        for node in ast.walk(tree)
    )


def is_declarative(node: ast.expr) -> bool:
    """Return whether `evaluate_expression` interprets the expression without running Python code."""
    match node:
        case _ if get_column_name(node) is not None or ast.unparse(node) in {*_CONTRASTS, "np.pi"}:
            return True
        case ast.Constant(value=None | int() | float() | str()):
            return True
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return all(map(is_declarative, items))
        case ast.UnaryOp(op=operation, operand=operand):
            return type(operation) in _OPERATORS and is_declarative(operand)
        case ast.BinOp(left=left, op=operation, right=right):
            return type(operation) in _OPERATORS and is_declarative(left) and is_declarative(right)
        case ast.Compare(left=left, ops=[operation], comparators=[right]):
            return type(operation) in _OPERATORS and is_declarative(left) and is_declarative(right)
        case ast.Call(func=function, args=arguments, keywords=keywords):
            return (
                ast.unparse(function) in FUNCTIONS
                and all(keyword.arg and not keyword.arg.startswith("_") for keyword in keywords)
                and all(map(is_declarative, [*arguments, *(keyword.value for keyword in keywords)]))
            )
    return False


def list_stateful_calls(tree: ast.expr) -> list[str]:
    """Return the keys that a declarative expression has in its `TransformState`."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [ast.unparse(call) for call in calls if ast.unparse(call.func) in _STATEFUL_FUNCTIONS]


def evaluate_expression(tree: ast.expr, columns: Mapping[str, pd.Series], state: TransformState) -> object:
    """Return the value of an expression. A stateful call reads `state`, or fills it on its first use."""
    with np.errstate(all="ignore"):  # The caller reports values that are not finite.
        if is_declarative(tree):
            return _interpret(tree, columns, state)
        data = {name: _convert_numeric(column) for name, column in columns.items()}
        names = LayeredMapping(LayeredMapping(data, name="data"), TRANSFORMS, _NUMPY_FUNCTIONS)
        return stateful_eval(ast.unparse(tree), names, None, state, None)


def _interpret(node: ast.expr, columns: Mapping[str, pd.Series], state: TransformState) -> object:
    interpret = partial(_interpret, columns=columns, state=state)
    if (name := get_column_name(node)) is not None:
        return _convert_numeric(columns[name])
    match node:
        case ast.Constant(value=value):
            return value
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(interpret, items))
        case ast.UnaryOp(op=operation, operand=operand):
            return _OPERATORS[type(operation)](interpret(operand))
        case ast.BinOp(left=left, op=operation, right=right):
            operands = map(_convert_operand, (interpret(left), interpret(right)))
            return _OPERATORS[type(operation)](*operands)
        case ast.Compare(left=left, ops=[operation], comparators=[right]):
            return _OPERATORS[type(operation)](interpret(left), interpret(right))
        case ast.Call():
            name = ast.unparse(node.func)
            arguments = list(map(interpret, node.args))
            keywords = {str(keyword.arg): interpret(keyword.value) for keyword in node.keywords}
            if (categorical_column := find_categorical_column(node)) is not None:
                arguments[0] = columns[categorical_column]  # Its levels keep their type.
            if name in _STATEFUL_FUNCTIONS:
                keywords["_state"] = state.setdefault(ast.unparse(node), {})
            return FUNCTIONS[name](*arguments, **keywords)
    return np.pi if ast.unparse(node) == "np.pi" else _CONTRASTS[ast.unparse(node)]


def _convert_numeric(column: pd.Series) -> pd.Series:
    """Return integers and booleans as floats, whose arithmetic does not overflow."""
    return column.astype(np.float64) if pd.api.types.is_numeric_dtype(column) else column


def _convert_operand(value: object) -> object:
    """Return a literal as a float, so that arithmetic cannot build a huge integer, string or list."""
    if isinstance(value, str | list):
        raise TypeError("arithmetic needs numbers")
    return np.float64(value) if isinstance(value, int) else value
