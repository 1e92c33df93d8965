"""The converter of formula models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from minrisk.estimators.formula_base import FormulaClassifier
from minrisk.export.columns import (
    Column,
    IndicatorColumn,
    RawColumn,
    Table,
    look_up_categories,
    multiply_columns,
    split_tensor,
    stack_columns,
)
from minrisk.export.formula_expressions import FactorConverter
from minrisk.export.functions import compute_level_log_probabilities
from minrisk.export.predictors import convert_output
from minrisk.export.program import Tracer, UnsupportedModelError
from minrisk.export.tensor import (
    NumberLookup,
    Tensor,
    TextLookup,
    add_all,
    apply,
    clip,
    concatenate,
    convert_to_indicator,
    convert_to_tensor,
    exp,
    is_equal,
    is_missing,
    log,
    maximum,
    minimum,
    select_rows,
)
from minrisk.inference.formula.specification import Grouping, Specification
from minrisk.inference.formula.terms import Coding, Factor, Term
from minrisk.inference.probabilities import (
    MAX_LOG_SCALE,
    CumulativeProbabilities,
    MultinomialProbabilities,
    build_normal_quadrature,
)
from minrisk.losses.links import ALL_LINKS
from minrisk.predictors.external import ClassSubsetOutput
from minrisk.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class _Design:
    """The columns of each factor by name: its level indicators, or its numbers."""

    tracer: Tracer
    factors: Mapping[str, Sequence[Column]]
    zeros: Tensor

    def multiply(self, terms: Sequence[Term], weights: Array) -> Tensor:
        """Return the columns of `terms` times `weights`."""
        results = [self.zeros.take([0] * weights.shape[1])]
        start = 0
        for product in (product for term in terms for product in term.products):
            stop = start + int(np.prod([coding.matrix.shape[1] for coding in product]))
            if len(product) == 1:
                results.append(self._apply_coding(product[0], weights[start:stop]))
            else:
                blocks = [self._apply_coding(coding, np.eye(coding.matrix.shape[1])) for coding in product]
                results.append(reduce(_multiply_rows, blocks) @ weights[start:stop])
            start = stop
        return add_all(results[1:] or results)

    def _apply_coding(self, coding: Coding, weights: Array) -> Tensor:
        return multiply_columns(self.tracer, self.factors[coding.factor], coding.matrix @ weights)


def convert_formula_model(tracer: Tracer, model: FormulaClassifier, table: Table) -> Tensor:
    """Return the log probabilities in rank order."""
    specification = model.specification_
    if table is not None:
        raise UnsupportedModelError(f"the {type(model).__name__}", "it follows another step of a pipeline")
    if not specification.columns:
        raise UnsupportedModelError(f"the formula {model.formula!r}", "it reads no column")
    columns = {name: RawColumn(name) for name in specification.columns}
    factors = {each.name: _convert_factor(tracer, each, columns) for each in specification.factors}
    offsets = [
        stack_columns(tracer, _convert_factor(tracer, each, columns)).sum() for each in specification.offsets
    ]
    groups = [_convert_grouping(tracer, grouping, columns) for grouping in specification.groupings]
    _reject_missing(tracer, specification)
    zeros = 0.0 * _indicate_missing(tracer, specification.columns[0])
    design = _Design(tracer, factors, zeros)
    match probabilities := model.estimates_.probability_model:
        case MultinomialProbabilities():
            log_odds = design.multiply(specification.location, probabilities.coefficients.T)
            scores = concatenate([0.0, log_odds + probabilities.intercepts])
        case CumulativeProbabilities():
            scores = _convert_cumulative(probabilities, specification, design, offsets, groups)
        case _:
            raise UnsupportedModelError(f"the model {type(probabilities).__name__}")
    ranks = np.sort(model.class_ranks_[model.class_shares_ > 0])
    return convert_output(ClassSubsetOutput(ranks, len(model.order_)), scores)


def _convert_factor(tracer: Tracer, factor: Factor, columns: Mapping[str, Column]) -> list[Column]:
    converter = FactorConverter(tracer, factor, columns)
    if factor.levels is None:
        values = converter.convert_numbers()
        tracer.require_finite(values, f"The term {factor.name!r} is not finite")
        return split_tensor(values)
    count = len(factor.levels)
    codes = look_up_categories(
        tracer, converter.convert_operand(), factor.name, factor.levels, range(count), count
    )
    tracer.reject_rows(is_equal(codes, count), f"The term {factor.name!r} has no coefficient for a value")
    return [IndicatorColumn(codes, count + 1, code) for code in range(count)]


def _convert_grouping(tracer: Tracer, grouping: Grouping, columns: Mapping[str, Column]) -> Tensor:
    """Return each row's group index, or the number of groups for a new one."""
    sizes = [len(levels) + 1 for levels in grouping.levels]
    keys = convert_to_tensor(0.0)
    for name, levels, size in zip(grouping.columns, grouping.levels, sizes, strict=True):
        keys = (
            look_up_categories(tracer, columns[name], name, levels, range(size - 1), size - 1) + keys * size
        )
    group_keys = np.ravel_multi_index(tuple(grouping.groups), sizes).tolist()
    indices = {float(key): index for index, key in enumerate(group_keys)}
    return NumberLookup("NumberLookup", (keys,), 1, indices, len(indices))


def _indicate_missing(tracer: Tracer, name: str) -> Tensor:
    column = tracer.inputs[name]
    if column.kind == "category":
        return TextLookup("TextLookup", (column,), 1, {"": 1}, 0)
    return convert_to_indicator(is_missing(column))


def _reject_missing(tracer: Tracer, specification: Specification) -> None:
    for variable in specification.variables:
        if variable.name not in tracer.inputs:
            tracer.get_input(variable.name, "number" if variable.is_numeric else "category")
        if (
            not variable.is_numeric
            and tracer.inputs[variable.name].kind != "category"
            and not variable.levels
        ):
            raise UnsupportedModelError(f"the column {variable.name!r}", "it is text, but is read as numbers")
        is_absent = _indicate_missing(tracer, variable.name) > 0.0
        tracer.reject_rows(is_absent, f"The column {variable.name!r} has no value")


def _multiply_rows(first: Tensor, second: Tensor) -> Tensor:
    """Return the Kronecker product of each pair of rows, with the columns of `first` varying fastest."""
    second_indices, first_indices = np.indices((second.width, first.width)).reshape(2, -1)
    return first.take(first_indices) * second.take(second_indices)


def _convert_cumulative(
    model: CumulativeProbabilities,
    specification: Specification,
    design: _Design,
    offsets: list[Tensor],
    groups: list[Tensor],
) -> Tensor:
    modes = [
        select_rows(codes, np.append(each, 0)[:, None])
        for codes, each in zip(groups, model.modes, strict=True)
    ]
    scores = add_all([design.multiply(specification.location, model.location[:, None]), *offsets, *modes])
    thresholds = convert_to_tensor(np.sort(model.thresholds[0]))
    if specification.nominal:
        thresholds = _sort_rows(
            design.multiply(specification.nominal, model.thresholds[1:]) + model.thresholds[0]
        )
    inverse_scales = convert_to_tensor(1.0)
    if specification.scale:
        log_scales = design.multiply(specification.scale, model.scale[:, None])
        inverse_scales = exp(-clip(log_scales, -MAX_LOG_SCALE, MAX_LOG_SCALE))
    link = next(name for name, link in ALL_LINKS.items() if type(link) is type(model.link))
    margins = thresholds - scores
    if not model.deviations.any():
        return compute_level_log_probabilities(link, margins * inverse_scales)

    # The intercept of a new group is integrated out, on nodes that are close enough for any row.
    variances = [
        convert_to_indicator(is_equal(codes, len(group_modes))) * deviation**2
        for codes, group_modes, deviation in zip(groups, model.modes, model.deviations, strict=True)
    ]
    max_inverse_scale = np.exp(MAX_LOG_SCALE) if specification.scale else 1.0
    max_deviation = np.linalg.norm(model.deviations, keepdims=True) * max_inverse_scale
    nodes, weights = np.transpose(build_normal_quadrature(max_deviation))
    shifts = apply("Sqrt", add_all(variances)) * nodes.repeat(margins.width)
    shifted = (margins.take(np.tile(np.arange(margins.width), len(nodes))) - shifts) * inverse_scales
    probabilities = exp(compute_level_log_probabilities(link, shifted, len(nodes)))
    return log(probabilities @ np.kron(weights[:, None], np.eye(model.level_count)))


def _sort_rows(values: Tensor) -> Tensor:
    """Return each row in ascending order, by an odd-even transposition network."""
    indices = np.arange(values.width)
    for step in range(values.width):
        is_left = indices % 2 == step % 2
        partners = values.take(np.where(is_left, indices + 1, indices - 1).clip(0, values.width - 1))
        pairs = concatenate([minimum(values, partners), maximum(values, partners)])
        values = pairs.take(np.where(is_left, indices, indices + values.width))
    return values
