"""What differs between databases: literals, the reading of a column, and limits."""

import math

from sqlglot import exp

from minrisk.export.program import UnsupportedModelError
from minrisk.runtime.messages import validate_choice

_SECONDS_PER_DAY = 86_400.0


def build_call(name: str, *arguments: exp.Expr) -> exp.Expr:
    """Return a call that SQLGlot does not translate."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def build_case(
    branches: list[tuple[exp.Expr, exp.Expr]], default: exp.Expr, subject: exp.Expr | None = None
) -> exp.Expr:
    if not branches:
        return default
    return exp.Case(
        this=subject, ifs=[exp.If(this=test, true=result) for test, result in branches], default=default
    )


def build_text(text: str) -> exp.Expr:
    return exp.Literal.string(_validate_text(text))


def build_identifier(name: str) -> exp.Identifier:
    if not name:
        raise UnsupportedModelError("the name ''", "SQL has no empty names")
    return exp.Identifier(this=_validate_text(name), quoted=True)


def _validate_text(text: str) -> str:
    if "\0" in text:
        raise UnsupportedModelError(f"the text {text!r}", "SQL cannot hold a NUL character")
    return text


class Dialect:
    """DuckDB, and the defaults of the other databases. NULL takes the role of NaN."""

    name = "duckdb"
    max_column_count: float = math.inf
    max_magnitude = math.inf  # of an input
    ignores_name_case = True
    # Whether a query can carry a whole row as one value. Otherwise the prediction is a correlated subquery.
    has_row_values = True
    maximum_function = "GREATEST"
    minimum_function = "LEAST"
    character_function = "CHR"

    def build_number(self, value: float) -> exp.Expr:
        if math.isnan(value):
            return exp.cast(exp.Null(), "double")
        if math.isinf(value):
            return self._build_infinity(value)
        # Without an exponent, a literal would be a decimal.
        literal = exp.Literal.number(repr(abs(value)) if "e" in repr(value) else f"{abs(value)!r}e0")
        return exp.Paren(this=exp.Neg(this=literal)) if value < 0 else literal

    def read_column(self, column: exp.Expr, kind: str) -> exp.Expr:
        """Return the text of a category with "" for NULL, and for any other kind a double or NULL."""
        if kind == "category":
            return build_call("COALESCE", exp.cast(column, "text"), build_text(""))
        if kind == "number":
            return self._read_number(column)
        seconds = self._read_seconds(column, kind)
        if kind != "date":
            return seconds
        return exp.Paren(
            this=exp.Div(this=seconds, expression=self.build_number(_SECONDS_PER_DAY), typed=True)
        )

    def trim_text(self, text: exp.Expr) -> exp.Expr:
        """Remove spaces, tabs, line breaks and no-break spaces from both ends."""
        characters = build_text(" ")
        for code_point in (9, 10, 13, 160):
            character = build_call(self.character_function, exp.Literal.number(code_point))
            characters = exp.DPipe(this=characters, expression=character)
        return build_call("LTRIM", build_call("RTRIM", text, characters), characters.copy())

    def _build_infinity(self, value: float) -> exp.Expr:
        return exp.cast(build_text("Infinity" if value > 0 else "-Infinity"), "double")

    def _read_number(self, column: exp.Expr) -> exp.Expr:
        return build_call("NULLIF", exp.cast(column, "double"), exp.cast(build_text("NaN"), "double"))

    def _read_seconds(self, column: exp.Expr, kind: str) -> exp.Expr:
        return build_call("EPOCH", column)


class PostgresDialect(Dialect):
    """Arithmetic raises on overflow and underflow, so the magnitudes of the inputs are bounded."""

    name = "postgres"
    max_column_count = 1664
    ignores_name_case = False
    has_row_values = False
    max_magnitude = 1e100

    def build_number(self, value: float) -> exp.Expr:
        return exp.cast(super().build_number(value).unnest(), "double", copy=False)

    def _read_number(self, column: exp.Expr) -> exp.Expr:
        # A boolean has no cast to a double, so every type is read through its text, which is exact.
        text = exp.cast(column, "text")
        booleans = [(build_text("true"), build_text("1")), (build_text("false"), build_text("0"))]
        return super()._read_number(build_case(booleans, text.copy(), text))

    def _read_seconds(self, column: exp.Expr, kind: str) -> exp.Expr:
        return build_call("DATE_PART", build_text("epoch"), column)


class SQLiteDialect(Dialect):
    """Any column may hold text. A cell that is not of the column's kind becomes infinite, and so invalid."""

    name = "sqlite"
    max_column_count = 2000
    has_row_values = False
    maximum_function = "MAX"
    minimum_function = "MIN"
    character_function = "CHAR"

    def _build_infinity(self, value: float) -> exp.Expr:
        literal = exp.Literal.number("9e999")
        return literal if value > 0 else exp.Paren(this=exp.Neg(this=literal))

    def _read_number(self, column: exp.Expr) -> exp.Expr:
        # The comparison converts text only if all of it is a number, whereas a cast accepts any text.
        numeric_type = exp.DataType(this=exp.DType.USERDEFINED, kind="NUMERIC")
        is_number = exp.EQ(this=exp.Cast(this=column.copy(), to=numeric_type), expression=column.copy())
        return self._mark_invalid(column, build_case([(is_number, exp.cast(column, "double"))], exp.Null()))

    def _read_seconds(self, column: exp.Expr, kind: str) -> exp.Expr:
        if kind == "duration":
            return self._read_number(column)
        prefix = build_text("" if kind == "date" else "1970-01-01 ")
        text = exp.DPipe(this=prefix, expression=column.copy())
        seconds = build_call("UNIXEPOCH", text, build_text("subsec"))
        # A number would be read as a Julian day.
        is_iso = exp.Like(this=exp.Paren(this=text.copy()), expression=build_text("____-__-__%"))
        return self._mark_invalid(column, build_case([(is_iso, seconds)], exp.Null()))

    def _mark_invalid(self, column: exp.Expr, value: exp.Expr) -> exp.Expr:
        """Return `value`, or infinity if it is NULL although the cell is not empty."""
        is_filled = exp.NEQ(this=column.copy(), expression=build_text(""))
        return build_case(
            [(is_filled, build_call("COALESCE", value, self.build_number(math.inf)))], exp.Null()
        )


_DIALECTS = {dialect.name: dialect for dialect in (SQLiteDialect(), Dialect(), PostgresDialect())}


def get_dialect(name: str) -> Dialect:
    name = "postgres" if name == "postgresql" else name
    validate_choice("dialect", name, _DIALECTS)
    return _DIALECTS[name]
