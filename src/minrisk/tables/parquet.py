"""The reader of a Parquet file, or of a directory of them, which may be larger than memory."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.parsing import Column
from minrisk.tables.category_order import is_ordered
from minrisk.tables.options import FileOptions
from minrisk.tables.parquet_directory import list_parquet_files, read_partition_values
from minrisk.tables.row_batch import RowBatch
from minrisk.tables.source import Source
from minrisk.tables.table_file import TableFile

BATCH_CELLS = 1 << 19
MIN_BATCH_ROWS = 256
# Consecutive row groups of one file form a partition of at least this many cells.
PARTITION_CELLS = 1 << 22

# The names under which pandas and Dask store an unnamed index.
_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class _Partition:
    """Consecutive row groups of one file, and the values that its path gives to the partition keys."""

    path: Path
    row_groups: list[int]
    first_row_number: int
    key_values: dict[str, str | None]


class ParquetTable(TableFile):
    """A table of typed cells. Rows are numbered from 1, through the files in the order of their names.

    A subdirectory `key=value` is a column of text, which is interpreted as a column of a CSV file is.
    """

    def __init__(self, source: Source, options: FileOptions) -> None:
        self._is_directory = source.path.is_dir()
        self._partitions: list[_Partition] = []
        self._ordered_names: set[str] = set()
        self.row_count = 0
        schemas = {}
        for path in list_parquet_files(source.path) if self._is_directory else [source.path]:
            key_values = read_partition_values(path, source.path) if self._is_directory else {}
            with _open_file(path) as file:
                schemas[path] = self._read_schema(file, key_values)
                self._add_partitions(path.absolute(), file.metadata, key_values)
        self._schema = _unify_schemas(schemas) if self._is_directory else schemas[source.path]
        super().__init__(source, self._schema.names, options)

    def split_partitions(self) -> list[Self]:
        """Return one table for each partition. They can be pickled and read by other processes."""
        tables = [copy.copy(self) for _ in self._partitions]
        for table, partition in zip(tables, self._partitions, strict=True):
            table._partitions = [partition]
        return tables

    def is_feature_candidate(self, rows: RowBatch, index: int) -> bool:
        return super().is_feature_candidate(rows, index) and not _STORED_INDEX.fullmatch(self.header[index])

    def has_unknown_order(self, rows: RowBatch, index: int) -> bool:
        return self.header[index] in self._ordered_names and not is_ordered(rows.columns[index].type)

    def _read_schema(self, file: pq.ParquetFile, key_values: dict[str, str | None]) -> pa.Schema:
        """Return the types in which the columns of `file` are read, and record which are ordered."""
        stored_schema = file.schema_arrow
        self._ordered_names |= _find_ordered_names(stored_schema)
        plain_names = _find_plain_encoded_names(file) if self._ordered_names else set()
        fields = [
            (field.name, _normalize_type(field.type, has_dictionary=field.name not in plain_names))
            for field in stored_schema
            if not (self._is_directory and _STORED_INDEX.fullmatch(field.name))
        ]
        fields += [(key, pa.large_string()) for key in key_values if key not in stored_schema.names]
        return pa.schema(fields)

    def _add_partitions(
        self, path: Path, metadata: pq.FileMetaData, key_values: dict[str, str | None]
    ) -> None:
        row_groups: list[int] = []
        row_count = 0
        for index in range(metadata.num_row_groups):
            row_groups.append(index)
            row_count += metadata.row_group(index).num_rows
            if row_count * metadata.num_columns >= PARTITION_CELLS or index == metadata.num_row_groups - 1:
                self._partitions.append(_Partition(path, row_groups, self.row_count + 1, key_values))
                self.row_count += row_count
                row_groups = []
                row_count = 0

    def _iter_stored_batches(self) -> Iterator[RowBatch]:
        batch_size = max(BATCH_CELLS // len(self.header), MIN_BATCH_ROWS)
        for partition in self._partitions:
            row_number = partition.first_row_number
            with _open_file(partition.path) as file:
                # A batch that spans row groups would merge their dictionaries in order of appearance.
                row_groups = partition.row_groups
                for group in [[index] for index in row_groups] if self._ordered_names else [row_groups]:
                    for batch in file.iter_batches(batch_size, group):
                        yield RowBatch.from_columns(self._convert_columns(batch, partition), row_number)
                        row_number += len(batch)

    def _convert_columns(self, batch: pa.RecordBatch, partition: _Partition) -> list[Column]:
        columns = batch.columns
        if self._is_directory:
            columns_by_name = {
                key: pa.repeat(pa.scalar(value, pa.large_string()), len(batch))
                for key, value in partition.key_values.items()
            }
            columns_by_name.update(zip(batch.schema.names, columns, strict=True))
            columns = [columns_by_name[name] for name in self.header]
        return [
            _cast_column(column, dtype) for column, dtype in zip(columns, self._schema.types, strict=True)
        ]


@contextmanager
def _open_file(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from None


def _find_ordered_names(schema: pa.Schema) -> set[str]:
    """Return the columns that were saved as ordered. Arrow restores that type only for strings."""
    pandas_columns = (schema.pandas_metadata or {}).get("columns", [])
    names = {each.get("field_name") for each in pandas_columns if (each.get("metadata") or {}).get("ordered")}
    return {field.name for field in schema if is_ordered(field.type) or field.name in names}


def _find_plain_encoded_names(file: pq.ParquetFile) -> set[str]:
    """Return the columns that lack a dictionary page, for which Arrow uses the order of appearance."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = (group.column(index) for group in groups if group.num_rows for index in range(group.num_columns))
    return {chunk.path_in_schema for chunk in chunks if not chunk.has_dictionary_page}


def _normalize_type(dtype: pa.DataType, has_dictionary: bool = True) -> pa.DataType:
    """Return one type for the variants that writers use, which every Arrow kernel supports."""
    if dtype in (pa.string(), pa.string_view()):
        return pa.large_string()
    if dtype == pa.binary_view():
        return pa.large_binary()
    if pa.types.is_dictionary(dtype):
        return pa.dictionary(pa.int32(), _normalize_type(dtype.value_type), dtype.ordered and has_dictionary)
    return dtype


def _cast_column(column: Column, dtype: pa.DataType) -> Column:
    if pa.types.is_dictionary(dtype) and pa.types.is_dictionary(column.type):
        indices = column.indices.cast(dtype.index_type)
        dictionary = column.dictionary.cast(dtype.value_type)
        return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=dtype.ordered)
    return column if column.type == dtype else column.cast(dtype)


def _unify_schemas(schemas: dict[Path, pa.Schema]) -> pa.Schema:
    """Return the types that hold the columns of all files. Integers in one file may be floats in another."""
    first_path, first_schema = next(iter(schemas.items()))
    for path, schema in schemas.items():
        if unshared_names := set(schema.names) ^ set(first_schema.names):
            raise ValueError(
                f"{first_path} and {path} have different columns: "
                f"only one has {format_values(sorted(unshared_names))}."
            )
    if len(set(first_schema.names)) < len(first_schema):
        raise ValueError(f"{first_path} has several columns of one name. Give each a unique name.")
    return pa.schema([(name, _unify_types(name, schemas)) for name in first_schema.names])


def _unify_types(name: str, schemas: dict[Path, pa.Schema]) -> pa.DataType:
    paths_by_type = {schema.field(name).type: path for path, schema in schemas.items()}
    dtypes = [dtype for dtype in paths_by_type if dtype != pa.null()] or [pa.null()]
    if all(map(pa.types.is_dictionary, dtypes)):
        return pa.dictionary(pa.int32(), dtypes[0].value_type, all(map(is_ordered, dtypes)))
    value_types = [dtype.value_type if pa.types.is_dictionary(dtype) else dtype for dtype in dtypes]
    try:
        column_schemas = [pa.schema([(name, dtype)]) for dtype in value_types]
        return pa.unify_schemas(column_schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        types = " and ".join(f"{dtype} in {paths_by_type[dtype]}" for dtype in dtypes[:3])
        raise ValueError(f"Column {name!r} has incompatible types: {types}.") from None
