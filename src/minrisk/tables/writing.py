"""Writing of a table in batches, in the format that the output's name selects."""

import gzip
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from minrisk.preprocessing.parsing import Column, convert_to_text, is_mixed
from minrisk.runtime.files import atomic_write
from minrisk.tables.delimited_writer import ByteSink, write_delimited
from minrisk.tables.formats import BINARY_SUFFIXES, JSON_LINES_SUFFIXES
from minrisk.tables.json_lines_writer import write_json_lines
from minrisk.tables.source import PARQUET_SUFFIXES, get_format_suffix, is_gzipped

_GZIP_LEVEL = 3


def validate_output_format(path: Path) -> None:
    """Raise ValueError if the name of `path` selects a format that can only be read."""
    suffix = get_format_suffix(path)
    is_writable_binary = suffix in (*PARQUET_SUFFIXES, ".xlsx") and not is_gzipped(path)
    if suffix == ".json" or (suffix in BINARY_SUFFIXES and not is_writable_binary):
        raise ValueError(
            f"Cannot write {path}: the output can be .csv, .tsv or .jsonl, each with or without .gz, "
            "or .parquet or .xlsx."
        )


def write_table(
    path: Path, header: Sequence[str], batches: Iterable[list[Column]], escape_formulas: bool = True
) -> int:
    """Write `batches` below `header`, and return the number of cells escaped as formulas.

    `path` changes only if every batch is written. Only delimited text needs escaping.
    """
    validate_output_format(path)
    suffix = get_format_suffix(path)
    with ExitStack() as stack:
        stream = stack.enter_context(atomic_write(path))
        sink: ByteSink = stream
        if is_gzipped(path):
            sink = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, stream))
        if suffix in PARQUET_SUFFIXES:
            _write_parquet(sink, header, batches)
        elif suffix in JSON_LINES_SUFFIXES:
            write_json_lines(sink, header, batches)
        elif suffix == ".xlsx":
            from minrisk.tables.workbook_writer import write_workbook

            write_workbook(stream, header, batches)
        else:
            return write_delimited(sink, header, batches, "\t" if suffix == ".tsv" else ",", escape_formulas)
    return 0


def _write_parquet(sink: ByteSink, header: Sequence[str], batches: Iterable[list[Column]]) -> None:
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for columns in batches:
            plain_columns = [convert_to_text(column) if is_mixed(column) else column for column in columns]
            table = pa.table(plain_columns, names=header)
            writer = writer or stack.enter_context(pq.ParquetWriter(sink, table.schema))
            writer.write_table(table)
        if writer is None:
            pq.write_table(pa.table([pa.array([], pa.large_string())] * len(header), names=header), sink)
