"""`TableEncoder`: from a raw table to the feature matrix that a model takes."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import bdtrc
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from minrisk.preprocessing.categorical import CategorySchema
from minrisk.preprocessing.column_encoders import (
    CategoryEncoder,
    ColumnEncoder,
    NumberEncoder,
    create_encoder,
    fit_scaling,
    get_categories_by_index,
)
from minrisk.preprocessing.errors import ColumnMismatchWarning, format_values
from minrisk.preprocessing.feature_matrix import build_codes_matrix, build_onehot_matrix
from minrisk.preprocessing.numeric import NumberSchema
from minrisk.preprocessing.parsed_table import ParsedTable, RowCounts
from minrisk.preprocessing.parsing import find_name
from minrisk.preprocessing.raw_table import RawTable, TableLike, format_label
from minrisk.preprocessing.schema import ABSENT, Schema
from minrisk.preprocessing.schema_inference import infer_auxiliary_columns, infer_columns
from minrisk.runtime.arrays import Array, FloatArray, Matrix, VectorLike
from minrisk.runtime.messages import validate_choice, warn_user
from minrisk.runtime.portable_state import PortableEstimator
from minrisk.targets.training_profile import MAX_PROFILE_ROWS, ColumnProfile, profile_table, sample_rows
from minrisk.targets.weights import validate_sample_weight

if TYPE_CHECKING:
    from sklearn.utils import Tags

# A column is reported if most of its cells are unseen or missing, and a rate that exceeds the training
# rate by the margin would give so many with less than this probability.
_MISMATCH_RATE_MARGIN = 0.05
_MISMATCH_SIGNIFICANCE = 1e-3
_MIN_MISMATCH_INCREASE = 0.25
_MAX_WARNED_COLUMNS = 5
NUMERIC_KINDS = ("number", "date", "time", "duration")


class TableEncoder(TransformerMixin, PortableEstimator):
    """Convert a table of text, numbers, booleans, dates and missing cells to a numeric matrix.

    `fit` infers a schema: the kind and the notation of each column. `transform` applies it unchanged, so a
    row's features do not depend on the other rows. Columns are matched by name. Those that are empty or
    that only tell the rows apart are left out.

    Parameters
    ----------
    output : {"onehot", "codes"}, default="onehot"
        "onehot" suits linear and kernel models: numbers are standardized, a missing number becomes the
        mean, a column that had missing cells gets an indicator, and an unseen category is all zeros.
        "codes" suits trees: numbers are unscaled, a category is its index, and missing or unseen is NaN.
        Only "onehot" has the n-grams of free text, which come last. One fit serves both.
    sparse : "auto" or bool, default="auto"
        Whether "onehot" returns a CSR matrix. "auto" does if the matrix is wide and mostly zeros.
    kinds : dict, default=None
        Maps a column's name to "number", "category", "date", "time", "duration", "text" or "ignore", in
        place of the inferred kind.
    decimal : {".", ","}, default=None
        The decimal mark of numbers in text. By default it is inferred.
    day_first : bool, default=None
        Whether 03/04/2024 is 3 April. By default it is inferred.

    Attributes
    ----------
    columns_ : list
        The encoder of each column in use, with its `name`, `kind` and `schema`, in the order of the output.
    auxiliary_columns_ : list
        The schemas of columns that are parsed as numbers for `parse_numbers` alone.
    schema_ : Schema
        The schemas of all those columns. `schema_.describe()` lists them.
    left_out_ : dict
        Maps the name of each other column to the reason.
    column_profile_ : ColumnProfile
        Quantiles and category counts of the training columns, for `minrisk.report.measure_drift`.
    notes_ : list of str
        Sentences on the inferences that a user may want to check.
    input_names_ : list of str
        The names of the training columns, or x0, x1, ... for an array.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the training columns, if they had names.

    Examples
    --------
    >>> from minrisk.features import TableEncoder
    >>> table = {"weight": ["60,5 kg", "72 kg", "."], "seen": ["25/03/2024", "01/04/2024", "02/04/2024"]}
    >>> encoder = TableEncoder(output="codes").fit(table)
    >>> encoder.schema_.describe()
    [('weight', 'number', 'decimal comma, in kg'), ('seen', 'date', 'day first')]
    >>> encoder.transform({"weight": "80,25 kg", "seen": "02/01/1970"})[0, :2].tolist()
    [80.25, 1.0]
    """

    columns_: list[ColumnEncoder]
    auxiliary_columns_: list[NumberSchema]

    def __init__(
        self,
        output: str = "onehot",
        sparse: bool | Literal["auto"] = "auto",
        kinds: Mapping[Hashable, str] | None = None,
        *,
        decimal: str | None = None,
        day_first: bool | None = None,
    ) -> None:
        self.output = output
        self.sparse = sparse
        self.kinds = kinds
        self.decimal = decimal
        self.day_first = day_first

    def fit(self, X: TableLike, y: object = None, sample_weight: VectorLike | None = None) -> Self:
        """Infer the schema and the scaling of a table.

        Parameters
        ----------
        X : data frame, array, dict or list of dicts
            The training table.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the means and standard deviations.

        Returns
        -------
        TableEncoder
            The fitted encoder.
        """
        self.fit_parse(X, sample_weight)
        return self

    def transform(self, X: TableLike) -> Matrix:
        """Return the features of a table.

        Parameters
        ----------
        X : data frame, array, dict or list of dicts
            The table. Columns that are not in use may be absent.

        Returns
        -------
        ndarray or CSR matrix of shape (n_samples, n_features_out)
            The float64 features.
        """
        return self.encode(X)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return the names of the features, such as `age` and `city=Oslo`.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names, as objects.
        """
        check_is_fitted(self)
        output = self._get_output()
        return np.array([name for each in self.columns_ for name in each.get_feature_names(output)], object)

    @property
    def schema_(self) -> Schema:
        """The schemas of the columns in use."""
        columns = [*(encoder.schema for encoder in self.columns_), *self.auxiliary_columns_]
        return Schema(columns, self.input_names_, has_names="feature_names_in_" in vars(self))

    @property
    def sources_(self) -> list[str]:
        """The name of the input column that each feature comes from."""
        output = self._get_output()
        return [encoder.name for encoder in self.columns_ for _ in encoder.get_feature_names(output)]

    @property
    def text_start_(self) -> int | None:
        """The index of the first one-hot feature that is an n-gram, or None if there is no free text."""
        widths = [encoder.width for encoder in self.columns_ if encoder.kind != "text"]
        return sum(widths) if len(widths) < len(self.columns_) else None

    @property
    def categorical_features_(self) -> list[int]:
        """The indices of the features of the "codes" output that are unordered categories."""
        encoders = [encoder for encoder in self.columns_ for _ in encoder.get_feature_names("codes")]
        return [
            index
            for index, encoder in enumerate(encoders)
            if isinstance(encoder, CategoryEncoder) and not encoder.ordered
        ]

    @property
    def kinds_(self) -> dict[str, str]:
        """The kind of every training column."""
        return dict.fromkeys(self.left_out_, "ignore") | {each.name: each.kind for each in self.columns_}

    def fit_parse(
        self, X: TableLike, sample_weight: VectorLike | None = None, numeric_names: Iterable[Hashable] = ()
    ) -> ParsedTable:
        """Fit as `fit` does, and return the parsed table so that it need not be parsed again.

        `parse_numbers` can then read each of `numeric_names`, even one that is left out or is a category.

        :meta private:
        """
        table = self._apply_hints(RawTable(X))
        if 0 in table.shape:
            raise ValueError(f"The table has {len(table)} rows and {len(table.names)} columns.")
        weights = validate_sample_weight(sample_weight, len(table))
        inferred = infer_columns(table, self.kinds or {}, weights)

        encoders: list[ColumnEncoder] = []
        columns = []
        notes = []
        left_out: dict[str, str] = {}
        blocks = {}
        for column in sorted(inferred, key=lambda column: column.block is not None):
            if column.schema is None:
                left_out[column.name] = column.exclusion_reason
                notes.append(f"Left out {column.name!r}: {column.exclusion_reason}.")
                continue
            encoder = create_encoder(column.schema, column.values, weights)
            if column.block is not None:
                blocks[len(encoders)] = column.block
            encoders.append(encoder)
            columns.append(column.values)
            notes += column.notes
            if isinstance(encoder, NumberEncoder) and encoder.is_clipped:
                notes.append(_describe_extreme_values(encoder, column.values))
        if not encoders:
            raise ValueError(f"No column is left to learn from. {' '.join(notes[:5])}")

        feature_names = {encoder.name for encoder in encoders if isinstance(encoder, NumberEncoder)}
        auxiliary = infer_auxiliary_columns(table, numeric_names, feature_names)
        values = np.array([*columns, *(column_values for _, column_values in auxiliary)])
        self.auxiliary_columns_ = [schema for schema, _ in auxiliary]
        self.columns_ = fit_scaling(encoders, values, weights)
        self.column_profile_ = self._profile_columns(values[: len(encoders)], weights)
        self.left_out_ = left_out
        self.notes_ = list(dict.fromkeys(notes))
        self.input_names_ = table.names
        self.n_features_in_ = len(table.names)
        self.__dict__.pop("feature_names_in_", None)
        if table.has_names:
            self.feature_names_in_ = np.array(table.names, dtype=object)
        return ParsedTable(self.schema_.columns, values, blocks)

    def parse(self, X: TableLike | ParsedTable) -> ParsedTable:
        """Apply the schema to a table. Raise CellError for an invalid cell, and never warn.

        :meta private:
        """
        check_is_fitted(self)
        schema = self.schema_
        if not isinstance(X, ParsedTable):
            return schema.parse(RawTable(X))
        if X.columns != schema.columns:
            raise ValueError("X was parsed with another schema.")
        return X

    def parse_numbers(self, X: TableLike | ParsedTable, name: Hashable) -> FloatArray:
        """Return the unscaled values of the column `name`, with NaN where missing. Others may be absent.

        :meta private:
        """
        check_is_fitted(self)
        schema = self.schema_
        indices = [index for index, column in enumerate(schema.columns) if column.kind in NUMERIC_KINDS]
        names = [schema.columns[index].name for index in indices]
        if (match := find_name(format_label(name), names)) is None:
            raise ValueError(f"{name!r} is not among the numeric columns, which are {format_values(names)}.")
        index = indices[match]
        if isinstance(X, ParsedTable):
            return self.parse(X).values[index]
        return schema.select([schema.columns[index]]).parse(RawTable(X)).values[0]

    def encode(self, X: TableLike | ParsedTable) -> Matrix:
        """Return the features as `transform` does, but always as a matrix, whatever `set_output` says.

        :meta private:
        """
        parsed = self.parse(X) if isinstance(X, ParsedTable) else self._parse_and_warn(X)
        encoders = self.columns_[: len(self.columns_) - len(parsed.blocks)]
        values = parsed.values[: len(encoders)]
        if self._get_output() == "codes":
            if not encoders:
                raise ValueError('output="codes" has no features for free text or a wide sparse matrix.')
            return build_codes_matrix(encoders, values)
        validate_choice("sparse", self.sparse, ("auto", True, False))
        if not parsed.blocks:
            return build_onehot_matrix(encoders, values, self.sparse)
        blocks = [build_onehot_matrix(encoders, values, True)] if encoders else []
        matrix = sp.hstack([*blocks, *parsed.blocks.values()], format="csr")
        return matrix if self.sparse else matrix.toarray()

    def locate_columns(self, names: Sequence[str]) -> list[int]:
        """Return the indices among `names` of the columns to read. Raise MissingColumnsError if absent.

        :meta private:
        """
        return list(dict.fromkeys(self.schema_.locate_names(names)))

    def find_unseen_categories(self, X: TableLike) -> dict[str, list[str]]:
        """Return the values that are not among the categories, for each column of `X` that has any.

        :meta private:
        """
        table = RawTable(X)
        schema = self.schema_
        unseen = {
            column.name: column.find_unseen(table.get_column(index))
            for column, index in zip(schema.columns, schema.locate_columns(table), strict=True)
            if isinstance(column, CategorySchema) and index != ABSENT
        }
        return {name: values for name, values in unseen.items() if values}

    def with_categories(self, unseen: Iterable[Mapping[str, Iterable[str]]]) -> Self:
        """Return a copy that also has the categories in each result of `find_unseen_categories`.

        :meta private:
        """
        additions: dict[str, set[str]] = {}
        for batch in unseen:
            for name, values in batch.items():
                additions.setdefault(name, set()).update(values)
        encoders = list(self.columns_)
        for index, encoder in enumerate(encoders):
            if isinstance(encoder, CategoryEncoder) and encoder.name in additions:
                schema = encoder.schema.with_categories(sorted(additions[encoder.name]))
                encoders[index] = replace(encoder, schema=schema)
        extended = copy.copy(self)
        extended.columns_ = encoders
        return extended

    def describe_mismatches(self, counts: RowCounts) -> list[str]:
        """Return a sentence on each column that is mostly unseen or missing, unlike in training.

        :meta private:
        """
        sentences = []
        total_counts = (counts.unseen_by_column + counts.missing_by_column)[: len(self.columns_)]
        for index in np.flatnonzero(2 * total_counts > counts.rows):
            encoder = self.columns_[index]
            unseen_count = int(counts.unseen_by_column[index])
            total_count = int(total_counts[index])
            if _is_mismatch(unseen_count, counts.rows, 0.0):
                problem = f"has a category unseen in training in {unseen_count:,} of {counts.rows:,} rows"
            elif _is_mismatch(total_count, counts.rows, encoder.missing_rate):
                problem = (
                    f"is {'missing or unseen' if unseen_count else 'missing'} in {total_count:,} of "
                    f"{counts.rows:,} rows, against {encoder.missing_rate:.0%} in training"
                )
            else:
                continue
            sentences.append(f"Column {encoder.name!r} {problem}.")
        return sentences

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        return tags

    def _profile_columns(self, values: FloatArray, weights: FloatArray) -> ColumnProfile:
        is_numeric = np.array([encoder.kind in NUMERIC_KINDS for encoder in self.columns_])
        sample = sample_rows(weights, MAX_PROFILE_ROWS, len(values))
        return profile_table(values, get_categories_by_index(self.columns_), is_numeric, weights, sample)

    def _get_output(self) -> str:
        validate_choice("output", self.output, ("onehot", "codes"))
        return self.output

    def _apply_hints(self, table: RawTable) -> RawTable:
        """Return `table` with the hints that the parameters state."""
        hints = table.hints
        if self.decimal is not None:
            validate_choice("decimal", self.decimal, (".", ","), "None or ")
            hints = replace(hints, decimal=self.decimal)
        if self.day_first is not None:
            validate_choice("day_first", self.day_first, (True, False), "None or ")
            hints = replace(hints, day_first=bool(self.day_first))
        return RawTable(table, hints)

    def _parse_and_warn(self, X: TableLike) -> ParsedTable:
        check_is_fitted(self)
        table = RawTable(X)
        schema = self.schema_
        parsed = schema.parse(table)
        sentences = self.describe_mismatches(parsed.count_rows())
        if table.is_records and not sentences:  # A misspelled key must not pass silently.
            sentences = [
                f"No row has the key {encoder.name!r}."
                for encoder, index in zip(self.columns_, schema.locate_columns(table), strict=False)
                if index == ABSENT and not encoder.had_missing
            ]
        if len(sentences) > _MAX_WARNED_COLUMNS:
            remaining_count = len(sentences) - _MAX_WARNED_COLUMNS
            sentences[_MAX_WARNED_COLUMNS:] = [f"The same applies to {remaining_count:,} more columns."]
        if sentences:
            warn_user(" ".join(sentences), ColumnMismatchWarning)
        return parsed


def _is_mismatch(count: int, row_count: int, training_rate: float) -> bool:
    if count <= row_count * max(0.5, training_rate + _MIN_MISMATCH_INCREASE):
        return False
    return bool(bdtrc(count - 1, row_count, training_rate + _MISMATCH_RATE_MARGIN) < _MISMATCH_SIGNIFICANCE)


def _describe_extreme_values(encoder: NumberEncoder, values: FloatArray) -> str:
    is_extreme = np.abs(values - np.clip(values, encoder.lower, encoder.upper)) > 0
    example = f", such as {values[is_extreme][0]:.10g}," if encoder.kind == "number" else ""
    return (
        f"Clipped and flagged the extreme values of {encoder.name!r}{example} in {is_extreme.sum():,} of "
        f"{len(values):,} rows. If they stand for missing values, empty those cells."
    )
