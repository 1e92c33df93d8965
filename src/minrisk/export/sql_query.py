"""Compilation of a `Program` to one SELECT statement.

SQL has no variables, so each value that is used twice is a column of a common table expression. These stages
form a chain, in which each selects its new values and the earlier ones that are still needed.
"""

import string
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from minrisk.export.program import Program, UnsupportedModelError
from minrisk.export.sql_dialects import Dialect, build_call, build_case, build_identifier, build_text
from minrisk.export.sql_scalars import split_into_scalars
from minrisk.export.tensor import (
    ArrayOperation,
    Input,
    NumberLookup,
    Tensor,
    TextLookup,
    reduce_pairwise,
    sort_topologically,
)
from minrisk.runtime.arrays import Label

# A deeper expression is split between stages, since parsers limit nesting.
_MAX_EXPRESSION_DEPTH = 16
_SOURCE_ALIAS = "minrisk_source"
_ROW_ALIAS = "minrisk_row"
_BINARY_OPERATORS: dict[str, type[exp.Expr]] = {
    "Add": exp.Add,
    "Sub": exp.Sub,
    "Mul": exp.Mul,
    "Less": exp.LT,
    "LessOrEqual": exp.LTE,
    "Equal": exp.EQ,
    "And": exp.And,
    "Or": exp.Or,
}
_RENAMED_FUNCTIONS = {"Log": "LN", "Pow": "POWER"}
_LOWER_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def build_query(program: Program, dialect: Dialect, table: str, schema: str | None) -> str:
    _validate_names(program.inputs, dialect)
    _validate_column_count(len(program.inputs), dialect)
    masks = [check.is_invalid for check in program.checks]
    scalars = split_into_scalars([program.is_optimal, *masks], dialect.max_magnitude)
    conditions = scalars[program.is_optimal]
    results = list(map(_build_label, program.actions))
    if masks:
        conditions = [
            reduce_pairwise(Tensor.__or__, [flag for mask in masks for flag in scalars[mask]]),
            *conditions,
        ]
        results = [exp.Null(), *results]
    compiler = _Compiler(dialect, _plan_stages(conditions))
    prediction = build_case(
        list(zip(map(compiler.build_reference, conditions), results, strict=True)), exp.Null()
    )
    source = exp.Table(
        this=build_identifier(table),
        db=None if schema is None else build_identifier(schema),
        alias=exp.TableAlias(this=exp.to_identifier(_SOURCE_ALIAS)),
    )
    stages = compiler.build_stages(source)
    last_stage = exp.From(this=exp.to_table(stages[-1].alias))
    chain = exp.With(expressions=stages)
    if dialect.has_row_values:
        columns = [_select_all(_ROW_ALIAS), _build_alias(prediction, "prediction")]
        query = exp.Select(expressions=columns, from_=last_stage, with_=chain)
    else:
        subquery = exp.Subquery(this=exp.Select(expressions=[prediction], from_=last_stage, with_=chain))
        columns = [_select_all(_SOURCE_ALIAS), _build_alias(subquery, "prediction")]
        query = exp.Select(expressions=columns, from_=exp.From(this=source))
    return query.sql(dialect.name, copy=False)


@dataclass(frozen=True)
class _StoredValue:
    """A scalar that is a column of the stages from `first_stage` to `last_stage`."""

    name: str
    first_stage: int
    last_stage: int


def _plan_stages(outputs: Sequence[Tensor]) -> dict[Tensor, _StoredValue]:
    """Return the scalars that become columns. `outputs` are evaluated on the last stage."""
    scalars = sort_topologically(outputs)
    use_counts = Counter([*outputs, *(operand for scalar in scalars for operand in scalar.operands)])
    first_stages: dict[Tensor, int] = {}
    # For each scalar, the first stage that can refer to it, and the depth of that reference.
    available_stages: dict[Tensor, int] = {}
    depths: dict[Tensor, int] = {}
    for scalar in scalars:
        stage = max((available_stages[operand] for operand in scalar.operands), default=0)
        depth = 1 + max((depths[operand] for operand in scalar.operands), default=0)
        is_shared = use_counts[scalar] > 1 and scalar.operator != "Constant"
        if is_shared or isinstance(scalar, Input) or depth >= _MAX_EXPRESSION_DEPTH:
            first_stages[scalar] = stage
            stage += 1
            depth = 0
        available_stages[scalar] = stage
        depths[scalar] = depth
    # The last stage in which each scalar is evaluated or read.
    use_stages = defaultdict(int, dict.fromkeys(outputs, max(first_stages.values(), default=0) + 1))
    for scalar in reversed(scalars):
        stage = first_stages.get(scalar, use_stages[scalar])
        for operand in scalar.operands:
            use_stages[operand] = max(use_stages[operand], stage)
    return {
        scalar: _StoredValue(f"v{index}", stage, use_stages[scalar] - 1)
        for index, (scalar, stage) in enumerate(first_stages.items())
    }


@dataclass(frozen=True)
class _Compiler:
    dialect: Dialect
    stored_values: dict[Tensor, _StoredValue]

    def build_stages(self, source: exp.Table) -> list[exp.CTE]:
        dialect = self.dialect
        stage_count = max((value.last_stage for value in self.stored_values.values()), default=0) + 1
        stage_columns: list[list[exp.Expr]] = [[] for _ in range(stage_count)]
        for scalar, value in self.stored_values.items():
            stage_columns[value.first_stage].append(_build_alias(self._build_expression(scalar), value.name))
            for index in range(value.first_stage + 1, value.last_stage + 1):
                stage_columns[index].append(exp.column(value.name))
        _validate_column_count(max(map(len, stage_columns)), dialect)
        stages: list[exp.CTE] = []
        for index, columns in enumerate(stage_columns):
            select = exp.Select(expressions=columns or [exp.Null()])
            if stages:
                select.set("from_", exp.From(this=exp.to_table(stages[-1].alias)))
            if not dialect.has_row_values:
                # This keeps the planner from inlining the stages, which grows the query exponentially.
                select.limit(1, copy=False).offset(0, copy=False)
            elif stages:
                select.append("expressions", exp.column(_ROW_ALIAS))
            else:
                row = build_call("STRUCT_PACK", exp.Columns(this=exp.Star(), unpack=True))
                select.append("expressions", _build_alias(row, _ROW_ALIAS))
                select.set("from_", exp.From(this=source))
            stages.append(
                exp.CTE(this=select, alias=exp.TableAlias(this=exp.to_identifier(f"minrisk_stage_{index}")))
            )
        return stages

    def build_reference(self, scalar: Tensor) -> exp.Expr:
        """Return the column that holds `scalar`, or else its expression."""
        value = self.stored_values.get(scalar)
        return self._build_expression(scalar) if value is None else exp.column(value.name)

    def _build_expression(self, scalar: Tensor) -> exp.Expr:
        dialect = self.dialect
        operands = list(map(self.build_reference, scalar.operands))
        match scalar:
            case Input():
                # SQLite would take an unqualified name that the table lacks for a string.
                column = exp.Column(
                    this=build_identifier(scalar.name), table=exp.to_identifier(_SOURCE_ALIAS)
                )
                return dialect.read_column(column, scalar.kind)
            case ArrayOperation():
                return dialect.build_number(scalar.array.item())
            case NumberLookup():
                branches = [
                    (dialect.build_number(float(key)), dialect.build_number(float(code)))
                    for key, code in scalar.codes.items()
                ]
                return build_case(branches, dialect.build_number(float(scalar.default)), *operands)
            case TextLookup():
                return self._build_text_lookup(scalar, operands)
        return self._build_operator(scalar.operator, operands)

    def _build_operator(self, operator: str, operands: list[exp.Expr]) -> exp.Expr:
        first = operands[0]
        last = operands[-1]
        match operator:
            case _ if operator in _BINARY_OPERATORS:
                return exp.Paren(this=_BINARY_OPERATORS[operator](this=first, expression=last))
            case "Div":
                return exp.Paren(this=exp.Div(this=first, expression=last, typed=True))
            case "Neg":
                return exp.Paren(this=exp.Neg(this=first))
            case "Not":  # A comparison with NULL counts as false.
                return exp.Paren(this=exp.Not(this=build_call("COALESCE", first, exp.false())))
            case "IsNaN":
                return exp.Paren(this=exp.Is(this=first, expression=exp.Null()))
            case "Where":
                return build_case([(first, operands[1])], last)
            case "Max":
                return build_call(self.dialect.maximum_function, *operands)
            case "Min":
                return build_call(self.dialect.minimum_function, *operands)
            case "Trim":
                return self.dialect.trim_text(first)
        return build_call(_RENAMED_FUNCTIONS.get(operator, operator.upper()), *operands)

    def _build_text_lookup(self, lookup: TextLookup, operands: list[exp.Expr]) -> exp.Expr:
        """`operands` are the text and, if the lookup ignores case, the text in lower case."""
        # LOWER may convert only ASCII letters, which leaves the others of a capitalized spelling.
        caseless_codes = {
            spelling.translate(_LOWER_ASCII): code
            for key, code in lookup.caseless_codes.items()
            for spelling in (key, key.upper(), key.title(), key.capitalize())
            if spelling.casefold() == key.casefold()
        }
        exact_codes = {
            key: code
            for key, code in lookup.codes.items()
            if not (key.isascii() and key.lower() in caseless_codes)
        }
        result = self.dialect.build_number(float(lookup.default))
        for text, codes in reversed(list(zip(operands, (exact_codes, caseless_codes), strict=False))):
            branches = [
                (build_text(key), self.dialect.build_number(float(code))) for key, code in codes.items()
            ]
            result = build_case(branches, result, text)
        return result


def _validate_names(inputs: Sequence[Input], dialect: Dialect) -> None:
    names: dict[str, str] = {"prediction": "prediction"}
    for column in inputs:
        key = column.name.translate(_LOWER_ASCII) if dialect.ignores_name_case else column.name
        if key in names:
            raise UnsupportedModelError(
                f"the column {column.name!r}", f"{dialect.name} cannot tell it from the column {names[key]!r}"
            )
        names[key] = column.name


def _validate_column_count(column_count: int, dialect: Dialect) -> None:
    if column_count > dialect.max_column_count:
        raise UnsupportedModelError(
            f"this model to {dialect.name}",
            f"the query needs {column_count:,} columns, and the limit is {dialect.max_column_count:,}",
        )


def _build_label(label: Label) -> exp.Expr:
    match label:
        case bool():
            return exp.Boolean(this=label)
        case int():
            return exp.Literal.number(label)
        case float():
            return exp.cast(exp.Literal.number(repr(label)), "double")
    return build_text(str(label))


def _build_alias(expression: exp.Expr, name: str) -> exp.Expr:
    return exp.Alias(this=expression, alias=exp.to_identifier(name))


def _select_all(name: str) -> exp.Expr:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(name))
