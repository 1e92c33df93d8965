"""The reader of SPSS, Stata and SAS files, through pyreadstat."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.categorical import CategorySchema
from minrisk.preprocessing.parsing import Column, convert_to_text, is_number, normalize_column, normalize_text
from minrisk.tables.options import FileOptions
from minrisk.tables.python_cells import format_cell
from minrisk.tables.row_batch import RowBatch
from minrisk.tables.source import Source
from minrisk.tables.table_file import TableFile

try:
    import pyreadstat
    from pyreadstat.pyclasses import MissingRange
except ImportError as error:
    raise ImportError(
        'SPSS, Stata and SAS files need pyreadstat. In a clone of minrisk, run: pip install ".[stats]"'
    ) from error

type _Code = float | str


class StatisticalFile(TableFile):
    """A table whose user-missing codes are missing, and whose value labels name the levels."""

    def __init__(self, source: Source, options: FileOptions) -> None:
        try:
            frame, metadata = _read_file(source.path, options.encoding)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
            raise ValueError(f"Cannot read {source} as an SPSS, Stata or SAS file: {error}") from None
        super().__init__(source, list(frame.columns), options)
        self._columns = [normalize_column(pa.array(cells, from_pandas=True)) for _, cells in frame.items()]
        self._value_labels = [
            _select_valid_labels(
                column,
                metadata.variable_value_labels.get(name, {}).items(),
                metadata.missing_ranges.get(name, []),
            )
            for name, column in zip(self.header, self._columns, strict=True)
        ]
        self._is_ordinal = [metadata.variable_measure.get(name) == "ordinal" for name in self.header]

    def get_code_order(self, index: int) -> list[str] | None:
        if is_number(self._columns[index]) and self._uses_labels(index):
            return list(self._name_levels(index).values())
        return None

    def _iter_stored_batches(self) -> Iterator[RowBatch]:
        columns = [
            self._apply_labels(index) if self._uses_labels(index) else column
            for index, column in enumerate(self._columns)
        ]
        yield RowBatch.from_columns(columns, 1)

    def _uses_labels(self, index: int) -> bool:
        """Return whether the column is read as labels. A measurement may label a few codes, such as 99."""
        labels = self._value_labels[index]
        if not labels:
            return False
        schema = self.expected_schemas.get(index)
        if schema is None:
            codes = self._list_codes(index)
            return 2 * sum(code in labels for code in codes) > len(codes)
        if not isinstance(schema, CategorySchema):
            return False
        return not set(map(normalize_text, schema.categories)).isdisjoint(
            map(normalize_text, labels.values())
        )

    def _list_codes(self, index: int) -> list[_Code]:
        return [code for code in self._columns[index].unique().to_pylist() if code not in (None, "")]

    def _name_levels(self, index: int) -> dict[_Code, str]:
        """Return the name of each labeled or occurring code, in ascending order of the codes."""
        labels = self._value_labels[index]
        codes = sorted({*labels, *self._list_codes(index)})
        return {code: labels.get(code) or format_cell(code) for code in codes}

    def _apply_labels(self, index: int) -> Column:
        levels = self._name_levels(index)
        codes = pa.array(list(map(format_cell, levels)), pa.large_string())
        indices = pc.index_in(convert_to_text(self._columns[index]), pc.utf8_trim_whitespace(codes))
        names = pa.array(levels.values(), pa.large_string())
        return pa.DictionaryArray.from_arrays(indices, names, ordered=self._is_ordinal[index])


def _read_file(path: Path, encoding: str | None) -> tuple[pd.DataFrame, pyreadstat.metadata_container]:
    """Return the codes, with NaN for user-missing ones, and metadata that has their labels and ranges."""
    match path.suffix.lower():
        case ".dta":
            return pyreadstat.read_dta(path, encoding=encoding)
        case ".por":
            return pyreadstat.read_por(path)
        case ".xpt":
            return pyreadstat.read_xport(path, encoding=encoding)
        case ".sas7bdat":
            frame, metadata = pyreadstat.read_sas7bdat(path, encoding=encoding)
            if (catalog_path := _find_sas_catalog(path)) is not None:
                _, catalog = pyreadstat.read_sas7bcat(catalog_path, encoding=encoding)
                for name, format_name in metadata.variable_to_label.items():
                    metadata.variable_value_labels[name] = catalog.value_labels.get(format_name, {})
            return frame, metadata
    # The missing ranges are listed only with user_missing, which would keep their codes in the cells.
    _, metadata = pyreadstat.read_sav(path, metadataonly=True, user_missing=True, encoding=encoding)
    return pyreadstat.read_sav(path, encoding=encoding)[0], metadata


def _find_sas_catalog(path: Path) -> Path | None:
    """Return the catalog of formats beside a SAS data set, which is where SAS keeps value labels."""
    candidates = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, candidates), None)


def _select_valid_labels(
    column: Column, labels: Iterable[tuple[_Code, str]], missing_values: Sequence[_Code | MissingRange]
) -> dict[_Code, str]:
    """Return a distinct label for each code that is not missing. Stata's .a to .z have text as codes."""

    bounds = [(each["lo"], each["hi"]) if isinstance(each, dict) else (each, each) for each in missing_values]

    def is_valid(code: _Code) -> bool:
        if isinstance(code, str):
            is_text_column = pa.types.is_large_string(column.type)
            return is_text_column and bool(code) and all(code != lower for lower, _ in bounds)
        is_missing = any(float(lower) <= code <= float(upper) for lower, upper in bounds)
        return is_number(column) and not math.isnan(code) and not is_missing

    valid_labels = {code: label.strip() for code, label in labels if is_valid(code) and label.strip()}
    label_counts = Counter(map(normalize_text, valid_labels.values()))
    return {
        code: label if label_counts[normalize_text(label)] == 1 else f"{label} ({format_cell(code)})"
        for code, label in valid_labels.items()
    }
