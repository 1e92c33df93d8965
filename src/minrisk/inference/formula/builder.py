"""Learns a `Specification` from the training rows. formulaic chooses the contrasts and names the columns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.materializers.types import FactorValues, ScopedFactor
from formulaic.parser import types as syntax

from minrisk.inference.covariance import MAX_PARAMETERS
from minrisk.inference.design import Design
from minrisk.inference.formula.columns import factorize_column, get_column
from minrisk.inference.formula.expressions import find_categorical_column, get_column_name, quote_column
from minrisk.inference.formula.parsing import parse_formula, parse_terms
from minrisk.inference.formula.specification import Grouping, Specification, Variable
from minrisk.inference.formula.terms import Coding, Factor, Term, convert_to_series, split_columns
from minrisk.runtime.arrays import Array, Label
from minrisk.runtime.messages import format_values


@dataclass(frozen=True)
class SpecificationBuilder:
    """A parsed model, before it has seen the training rows."""

    response: str
    parts: list[SimpleFormula]  # the location, nominal and scale terms
    factors: list[Factor]
    offsets: list[Factor]
    groupings: list[tuple[str, ...]]

    @classmethod
    def parse(
        cls, formula: str, nominal: str | None, scale: str | None, offset: str | None, candidates: list[str]
    ) -> Self:
        """Parse the formulas. `candidates` are the columns that `.` may stand for."""
        parsed = parse_formula(formula)
        offsets = [Factor(f"offset({text})", text, {}, None) for text in parsed.offsets]
        if offset is not None:
            if not isinstance(offset, str):
                raise ValueError("offset must be the name of a column, which predict also reads.")
            offsets.append(Factor(f"offset({offset})", quote_column(offset), {}, None))
        used = {parsed.response, *(name for columns in parsed.groupings for name in columns)}
        used.update(name for factor in offsets for name in factor.columns)
        available = [name for name in candidates if name not in used]
        texts = {"formula": parsed.fixed_terms, "nominal": nominal, "scale": scale}
        parts = [parse_terms("1" if text is None else text, name, available) for name, text in texts.items()]
        factors = {
            factor.expr: _convert_factor(factor)
            for part in parts
            for term in part
            if str(term) != "1"
            for factor in term.factors
        }
        for factor in factors.values():
            if parsed.response in factor.columns:
                raise ValueError(f"The term {factor.name!r} reads the response {parsed.response!r}.")
        return cls(parsed.response, parts, list(factors.values()), offsets, parsed.groupings)

    def select_columns(self, frame: pd.DataFrame) -> dict[str, pd.Series]:
        """Return the columns that the terms, offsets and groups read."""
        sources = [(factor.name, factor.columns) for factor in [*self.factors, *self.offsets]]
        sources += [(f"(1 | {':'.join(columns)})", list(columns)) for columns in self.groupings]
        return {
            name: get_column(frame, name, f"The term {term!r}") for term, names in sources for name in names
        }

    def build(self, columns: Mapping[str, pd.Series], row_labels: pd.Index) -> tuple[Specification, Design]:
        """Return the specification and the design of complete training rows."""
        columns = {name: column.infer_objects() for name, column in columns.items()}
        values = {factor.name: factor.evaluate(columns) for factor in self.factors}
        prototypes = {name: _make_prototype(name, value) for name, value in values.items()}
        levels: dict[str, list[Label]] = {}
        location, nominal, scale = (_code_terms(part, prototypes, levels) for part in self.parts)
        factors = [replace(factor, levels=levels.get(factor.name)) for factor in self.factors]
        encoded_factors = {factor.name: factor.encode(values[factor.name], row_labels) for factor in factors}

        names = dict.fromkeys(name for factor in [*factors, *self.offsets] for name in factor.columns)
        terms = [*location, *nominal, *scale]
        variables = [_describe_variable(name, columns[name], factors, terms) for name in names]
        grouped = [_find_groups(group_columns, columns) for group_columns in self.groupings]
        _validate_groupings(grouped)
        groupings = [grouping for grouping, _ in grouped]
        specification = Specification(
            self.response, variables, factors, self.offsets, location, nominal, scale, groupings
        )
        groups = [codes for _, codes in grouped]
        return specification, specification.assemble_design(encoded_factors, groups, columns, row_labels)


def _convert_factor(factor: syntax.Factor) -> Factor:
    if factor.eval_method is syntax.Factor.EvalMethod.LITERAL:
        raise ValueError(f"The literal {factor.expr} is not a term. Put a column's name in backticks.")
    is_column = factor.eval_method is syntax.Factor.EvalMethod.LOOKUP
    return Factor(factor.expr, quote_column(factor.expr) if is_column else factor.expr, {}, None)


def _make_prototype(name: str, value: object) -> FactorValues:
    """Return one row with the levels or columns of `value`, which is all that formulaic's coding needs."""
    metadata = FactorValues(value).__formulaic_metadata__
    is_declared = metadata.kind is syntax.Factor.Kind.CATEGORICAL
    if not is_declared and (isinstance(value, dict) or np.asarray(value).ndim != 1):
        fields = split_columns(value)
        return FactorValues(dict.fromkeys(fields, np.zeros(1)), metadata=metadata, kind="numerical")
    column = convert_to_series(value)
    if not is_declared and pd.api.types.is_numeric_dtype(column):
        return FactorValues(np.zeros(1), kind="numerical")
    if column.dtype.kind in "mM":
        raise ValueError(f"The term {name!r} holds dates or durations. Convert it to a number, such as days.")
    levels = factorize_column(column)[1]
    if len(levels) < 2:
        raise ValueError(
            f"The term {name!r} has only the level {format_values(levels)} in the complete rows."
        )
    if len(levels) > MAX_PARAMETERS:
        raise ValueError(
            f"The term {name!r} has {len(levels):,} levels, such as {format_values(levels[:3])}, "
            f"and the limit is {MAX_PARAMETERS:,} parameters. Make it numeric or a random intercept."
        )
    first_row = pd.Series(pd.Categorical.from_codes([0], levels))
    if is_declared:
        return FactorValues(first_row, metadata=metadata)
    return FactorValues(first_row, kind="categorical", spans_intercept=True)


def _code_terms(
    formula: SimpleFormula, prototypes: Mapping[str, FactorValues], levels: dict[str, list[Label]]
) -> list[Term]:
    """Return the terms other than the intercept, and add their categorical factors to `levels`."""
    if len(formula) == 1:
        return []
    lookups = [syntax.Term([syntax.Factor("1", eval_method="literal")])]
    for term in formula:
        if str(term) != "1":
            _validate_term_size(term, prototypes)
            lookups.append(syntax.Term([syntax.Factor(f.expr, eval_method="lookup") for f in term.factors]))
    try:
        spec = ModelSpec(SimpleFormula(lookups), output="numpy", na_action="ignore")
        spec = spec.get_model_matrix(pd.DataFrame(index=[0]), context=prototypes).model_spec
    except (FormulaicError, ValueError) as error:
        raise ValueError(f"Cannot code the terms {format_values(map(str, lookups[1:]))}: {error}") from error
    contrasts = {factor.expr: state for factor, state in spec.factor_contrasts.items()}
    levels.update({name: list(state.levels) for name, state in contrasts.items()})

    def build_coding(scoped: ScopedFactor) -> Coding:
        name = scoped.factor.expr
        if name in contrasts:
            matrix = np.asarray(contrasts[name].get_coding_matrix(reduced_rank=scoped.reduced), dtype=float)
        else:
            fields = split_columns(prototypes[name])
            dropped = prototypes[name].__formulaic_metadata__.drop_field
            matrix = np.eye(len(fields))[:, [not scoped.reduced or field != dropped for field in fields]]
        return Coding(name, sp.csr_array(matrix))

    terms = []
    for term, scoped_terms, column_names in spec.structure[1:]:
        factors = [factor.expr for factor in term.factors]
        products = [list(map(build_coding, scoped_term.factors)) for scoped_term in scoped_terms]
        terms.append(Term(":".join(factors), factors, list(column_names), products))
    return terms


def _validate_term_size(term: syntax.Term, prototypes: Mapping[str, FactorValues]) -> None:
    values = [prototypes[factor.expr].__wrapped__ for factor in term.factors]
    sizes = [
        len(value.cat.categories) - 1 if isinstance(value, pd.Series) else len(value) for value in values
    ]
    if math.prod(sizes) > MAX_PARAMETERS:
        raise ValueError(
            f"The term {str(term)!r} has at least {math.prod(sizes):,} columns, and the limit is "
            f"{MAX_PARAMETERS:,} parameters."
        )


def _describe_variable(name: str, column: pd.Series, factors: list[Factor], terms: list[Term]) -> Variable:
    is_numeric = pd.api.types.is_numeric_dtype(column)
    for factor in factors:
        if factor.levels is not None and name in (
            get_column_name(factor.tree),
            find_categorical_column(factor.tree),
        ):
            return Variable(name, is_numeric, _move_reference_first(factor.name, factor.levels, terms), 0.0)
    if not is_numeric:
        return Variable(name, False, factorize_column(column)[1], 0.0)
    if pd.api.types.is_bool_dtype(column):
        return Variable(name, True, [False, True], 0.0)
    numbers = column.to_numpy(np.float64)
    if not np.isfinite(numbers).all():  # Only a step function or an offset lets an infinite value reach here.
        return Variable(name, True, None, 0.0)
    is_binary = ((numbers == 0) | (numbers == 1)).all()
    return Variable(name, True, [0, 1] if is_binary else None, float(numbers.std()))


def _move_reference_first(factor: str, levels: list[Label], terms: list[Term]) -> list[Label]:
    """Return `levels`, starting with the one that the factor's contrasts code as zero, if there is one."""
    codings = (coding for term in terms for product in term.products for coding in product)
    for coding in codings:
        is_zero = np.diff(coding.matrix.indptr) == 0
        if coding.factor == factor and is_zero.any():
            reference = int(is_zero.argmax())
            return [levels[reference], *levels[:reference], *levels[reference + 1 :]]
    return levels


def _find_groups(names: tuple[str, ...], columns: Mapping[str, pd.Series]) -> tuple[Grouping, Array]:
    """Return the grouping by the columns `names`, and each row's group index."""
    level_codes, levels = zip(*(factorize_column(columns[name]) for name in names), strict=True)
    codes = np.zeros(len(level_codes[0]), dtype=np.int64)
    for column_codes, column_levels in zip(level_codes, levels, strict=True):
        codes = pd.factorize(codes * len(column_levels) + column_codes, sort=True)[0]
    groups = np.empty((len(names), codes.max() + 1), dtype=np.int64)
    groups[:, codes] = level_codes
    return Grouping(list(names), list(levels), groups), codes


def _validate_groupings(grouped: list[tuple[Grouping, Array]]) -> None:
    """Raise unless the rows can tell each variance from the thresholds and from the other variances."""
    for grouping, codes in grouped:
        if not codes.any():
            raise ValueError(
                f"(1 | {grouping.name}) has only one group, so its variance cannot be estimated."
            )
        if grouping.groups.shape[1] == len(codes):
            raise ValueError(
                f"(1 | {grouping.name}) has a group for each row, so its variance cannot be estimated."
            )
    for (first, first_codes), (second, second_codes) in combinations(grouped, 2):
        if np.array_equal(pd.factorize(first_codes)[0], pd.factorize(second_codes)[0]):
            raise ValueError(f"(1 | {first.name}) and (1 | {second.name}) have the same groups. Drop one.")
