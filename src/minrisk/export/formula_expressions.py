"""The converter of the expressions inside a formula."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from minrisk.export.columns import Column, TensorColumn, look_up_categories, stack_columns
from minrisk.export.functions import count_true, evaluate_polynomial
from minrisk.export.program import Tracer, UnsupportedModelError
from minrisk.export.tensor import (
    Tensor,
    apply,
    clip,
    concatenate,
    convert_to_indicator,
    convert_to_tensor,
    exp,
    is_equal,
    is_missing,
    log,
    select_rows,
    where,
)
from minrisk.inference.formula.expressions import (
    FUNCTIONS,
    evaluate_expression,
    find_columns,
    get_column_name,
    is_declarative,
)
from minrisk.inference.formula.terms import Factor, split_columns
from minrisk.runtime.arrays import Array

# A spline's polynomial coefficients below this are rounding error, which extrapolation would amplify.
_MIN_SPLINE_COEFFICIENT = 1e-11


def _convert_to_mask(values: Tensor) -> Tensor:
    return ~is_equal(values, 0.0)


def _select_extreme(operator: str, first: Tensor, second: Tensor) -> Tensor:
    return where(is_missing(first) | is_missing(second), np.nan, apply(operator, first, second))


def _compute_log1p(values: Tensor) -> Tensor:
    return where(abs(values) < 1e-5, values * (1.0 - 0.5 * values), log(1.0 + values))


def _compute_expm1(values: Tensor) -> Tensor:
    return where(abs(values) < 1e-5, values * (1.0 + 0.5 * values), exp(values) - 1.0)


def _compute_sign(values: Tensor) -> Tensor:
    return where(values < 0.0, -1.0, where(values > 0.0, 1.0, values))


def _compute_arcsinh(values: Tensor) -> Tensor:
    square = values * values
    return _compute_sign(values) * _compute_log1p(abs(values) + square / (1.0 + apply("Sqrt", 1.0 + square)))


# Booleans are the numbers 0 and 1 here.
_OPERATORS: dict[type[ast.AST], Callable[..., Tensor]] = {
    ast.Add: Tensor.__add__,
    ast.Sub: Tensor.__sub__,
    ast.Mult: Tensor.__mul__,
    ast.Div: Tensor.__truediv__,
    ast.Pow: lambda base, exponent: apply("Pow", base, exponent),
    ast.BitAnd: Tensor.__mul__,
    ast.BitOr: lambda first, second: apply("Max", first, second),
    ast.USub: Tensor.__neg__,
    ast.UAdd: lambda values: values,
    ast.Invert: lambda values: 1.0 - values,
}
_COMPARISONS: dict[type[ast.AST], Callable[[Tensor, Tensor], Tensor]] = {
    ast.Eq: is_equal,
    ast.NotEq: lambda first, second: ~is_equal(first, second),
    ast.Lt: Tensor.__lt__,
    ast.LtE: Tensor.__le__,
    ast.Gt: Tensor.__gt__,
    ast.GtE: Tensor.__ge__,
}
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "I": lambda values: values,
    "log": log,
    "log1p": _compute_log1p,
    "log2": lambda values: log(values) / np.log(2),
    "log10": lambda values: log(values) / np.log(10),
    "exp": exp,
    "expm1": _compute_expm1,
    "exp2": lambda values: apply("Pow", 2.0, values),
    "sqrt": lambda values: apply("Sqrt", values),
    "cbrt": lambda values: _compute_sign(values) * apply("Pow", abs(values), 1 / 3),
    "square": lambda values: values * values,
    "power": _OPERATORS[ast.Pow],
    "abs": abs,
    "sin": lambda values: apply("Sin", values),
    "cos": lambda values: apply("Cos", values),
    "tan": lambda values: apply("Sin", values) / apply("Cos", values),
    "tanh": lambda values: apply("Tanh", values),
    "arcsinh": _compute_arcsinh,
    "minimum": lambda first, second: _select_extreme("Min", first, second),
    "maximum": lambda first, second: _select_extreme("Max", first, second),
    "clip": clip,
    "floor": lambda values: apply("Floor", values),
    "ceil": lambda values: -apply("Floor", -values),
    "sign": _compute_sign,
    "where": lambda condition, if_true, if_false: where(_convert_to_mask(condition), if_true, if_false),
}
# A step function of these could differ by a whole step, since they are exact only to within rounding.
_STEP_FUNCTIONS = ("floor", "ceil")
_INEXACT_FUNCTIONS = ("log2", "log10", "cbrt")


@dataclass(frozen=True, eq=False)
class FactorConverter:
    """Converts the expression of `factor`, whose names are the keys of `columns`."""

    tracer: Tracer
    factor: Factor
    columns: Mapping[str, Column]

    def convert_operand(self) -> Column:
        """Return the values of a categorical factor, before they are matched with its levels."""
        match tree := self._get_tree():
            case ast.Call(func=ast.Name(id="C"), args=[argument, *_]):
                tree = argument
        name = get_column_name(tree)
        return TensorColumn(self._convert(tree)) if name is None else self.columns[name]

    def convert_numbers(self) -> Tensor:
        """Return the columns of a numeric factor."""
        return self._convert(self._get_tree())

    def _get_tree(self) -> ast.expr:
        if not is_declarative(self.factor.tree):
            raise self._refuse("it is Python code")
        return self.factor.tree

    def _refuse(self, reason: str) -> UnsupportedModelError:
        return UnsupportedModelError(
            f"the term {self.factor.name!r}", f"{reason}. Compute it in a new column"
        )

    def _convert(self, node: ast.expr) -> Tensor:
        if (name := get_column_name(node)) is not None:
            return stack_columns(self.tracer, [self.columns[name]])
        if not any(find_columns(node)):
            value = evaluate_expression(node, {}, {})
            if not isinstance(value, int | float | np.number):
                raise self._refuse(f"{ast.unparse(node)} is not a number")
            return convert_to_tensor(float(value))
        match node:
            case ast.UnaryOp(op=operator, operand=operand):
                return _OPERATORS[type(operator)](self._convert(operand))
            case ast.BinOp(left=left, op=operator, right=right):
                if _is_boolean(left) and _is_boolean(right) and isinstance(operator, ast.Add):
                    operator = ast.BitOr()  # as in NumPy
                return _OPERATORS[type(operator)](self._convert(left), self._convert(right))
            case ast.Compare(left=left, ops=[operator], comparators=[right]):
                return self._convert_comparison(left, operator, right)
            case ast.Call(args=[_, *_]):
                return self._convert_call(node)
        raise self._refuse(f"{ast.unparse(node)} has no converter")

    def _convert_comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Tensor:
        for operand, other in ((left, right), (right, left)):
            if isinstance(other, ast.Constant) and isinstance(other.value, str):
                name = get_column_name(operand)
                if name is None or not isinstance(operator, ast.Eq | ast.NotEq):
                    raise self._refuse("text can only be compared with a column, by == or !=")
                code = int(isinstance(operator, ast.Eq))
                return look_up_categories(
                    self.tracer, self.columns[name], name, [other.value], [code], 1 - code
                )
        return convert_to_indicator(_COMPARISONS[type(operator)](self._convert(left), self._convert(right)))

    def _convert_call(self, call: ast.Call) -> Tensor:
        name = ast.unparse(call.func).removeprefix("np.")
        inner_names = {
            ast.unparse(node.func).removeprefix("np.")
            for node in ast.walk(call)
            if isinstance(node, ast.Call)
        }
        if name in _STEP_FUNCTIONS and not inner_names.isdisjoint(_INEXACT_FUNCTIONS):
            raise self._refuse(f"rounding error could change the result of {name}")
        if name in _FUNCTIONS and not call.keywords:
            return _FUNCTIONS[name](*map(self._convert, call.args))
        state = self.factor.state.get(ast.unparse(call))
        parameters = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        if state is None or any(column for parameter in parameters for column in find_columns(parameter)):
            raise self._refuse(f"this call of {name} has no converter")
        values = self._convert(call.args[0])
        if name in ("center", "scale", "standardize"):
            centered = values if state["center"] is None else values - np.asarray(state["center"])
            return centered if state["scale"] is None else centered / np.asarray(state["scale"])
        arguments = [evaluate_expression(argument, {}, {}) for argument in call.args[1:]]
        keywords = {str(each.arg): evaluate_expression(each.value, {}, {}) for each in call.keywords}

        def evaluate_basis(points: Array) -> Array:
            basis = FUNCTIONS[name](points, *arguments, **keywords, _state=state)
            return np.column_stack(list(split_columns(basis).values()))

        if name == "poly":
            return _convert_polynomial(values, state, evaluate_basis(np.zeros(1)).shape[1])
        if keywords.get("extrapolation", "extend") not in ("extend", "clip", "zero"):
            raise self._refuse("its extrapolation has no converter")
        knots = np.asarray(state["knots"], np.float64)
        # A B-spline's first knot is repeated once for each degree.
        degree = int(np.count_nonzero(knots == knots[0])) - 1 if name == "bs" else 3
        if state.get("cyclic"):
            if "extrapolation" in keywords:
                raise self._refuse("its extrapolation has no converter")
            period = np.ptp(knots)
            values = values - period * apply("Floor", (values - knots[0]) / period)
        return _convert_spline(values, np.unique(knots), degree, evaluate_basis)


def _is_boolean(node: ast.expr) -> bool:
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Invert()):
            return True
        case ast.BinOp(left=left, right=right):
            return _is_boolean(left) and _is_boolean(right)
        case ast.Call(func=ast.Name(id="I"), args=[argument]):
            return _is_boolean(argument)
    return False


def _convert_polynomial(values: Tensor, state: Mapping[str, object], degree: int) -> Tensor:
    """Return formulaic's `poly`: powers, or orthonormal polynomials by their three-term recurrence."""
    shifts = state.get("alpha")
    squared_norms = state.get("norms2")
    if not (isinstance(shifts, Mapping) and isinstance(squared_norms, Mapping)):
        return apply("Pow", values, np.arange(1, degree + 1))
    polynomials = [convert_to_tensor(1.0), values - shifts[0]]
    for order in range(1, degree):
        ratio = squared_norms[order] / squared_norms[order - 1]
        polynomials.append((values - shifts[order]) * polynomials[-1] - ratio * polynomials[-2])
    return concatenate(polynomials[1:]) / np.sqrt([squared_norms[order + 1] for order in range(degree)])


def _convert_spline(
    values: Tensor, knots: Array, degree: int, evaluate_basis: Callable[[Array], Array]
) -> Tensor:
    """Return a spline basis. Its polynomial in each interval is determined by `degree + 1` values there."""
    span = np.ptp(knots)
    edges = np.concatenate([[knots[0] - span], knots, [knots[-1] + span]])
    starts = edges[:-1, None]
    widths = np.diff(edges)[:, None]
    offsets = (np.arange(degree + 1) + 0.5) / (degree + 1)
    samples = evaluate_basis((starts + widths * offsets).ravel()).reshape(len(starts), degree + 1, -1)
    coefficients = np.linalg.solve(np.vander(offsets, increasing=True), samples)
    coefficients[np.abs(coefficients) < _MIN_SPLINE_COEFFICIENT] = 0
    intervals = count_true(values >= knots[:-1]) + count_true(values > knots[-1])
    positions = (values - select_rows(intervals, starts)) / select_rows(intervals, widths)
    return evaluate_polynomial(
        [select_rows(intervals, table) for table in coefficients.swapaxes(0, 1)], positions
    )
