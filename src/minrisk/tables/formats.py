"""The choice of a reader from a file's name. Each reader is imported only when it is needed."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from minrisk.tables.header import HeaderFinder, find_header
from minrisk.tables.options import FileOptions
from minrisk.tables.source import PARQUET_SUFFIXES, get_format_suffix, is_gzipped, resolve_source
from minrisk.tables.table_file import TableFile

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL_SUFFIXES = (".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson", ".json")
BINARY_SUFFIXES = (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, *STATISTICAL_SUFFIXES)
TABLE_SUFFIXES = (".csv", ".tsv", ".gz", *JSON_LINES_SUFFIXES, *BINARY_SUFFIXES)


def open_table(
    path: Path, expected_names: Sequence[str], options: FileOptions, header_finder: HeaderFinder = find_header
) -> TableFile:
    """Open a table. `expected_names` identify its header row, delimiter and sheet."""
    source = resolve_source(path)
    locate_header = partial(header_finder, expected_names)
    suffix = get_format_suffix(source.path)
    # Some writers name a Parquet file after its internal compression.
    if source.path.is_dir() or suffix in PARQUET_SUFFIXES:
        from minrisk.tables.parquet import ParquetTable

        return ParquetTable(source, options)
    if suffix in BINARY_SUFFIXES and is_gzipped(source.path):
        raise ValueError(f"Cannot read {source}: only text can be gzipped. Decompress it first.")
    if suffix in WORKBOOK_SUFFIXES:
        from minrisk.tables.workbook import Workbook

        return Workbook(source, locate_header, options)
    if suffix in STATISTICAL_SUFFIXES:
        from minrisk.tables.statistical import StatisticalFile

        return StatisticalFile(source, options)
    if suffix in JSON_LINES_SUFFIXES:
        from minrisk.tables.json_lines import JsonLinesFile

        return JsonLinesFile(source, options)
    from minrisk.tables.delimited import DelimitedFile

    return DelimitedFile(source, locate_header, options)
