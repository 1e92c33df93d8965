"""The files and the partition keys of a directory that holds one Parquet table."""

from pathlib import Path
from urllib.parse import unquote

from minrisk.tables.source import PARQUET_SUFFIXES

# These formats keep deleted, replaced or uncommitted rows in Parquet files that only their log excludes.
_LOG_PATTERNS = {
    "Delta Lake": "_delta_log",
    "Apache Iceberg": "metadata/*.metadata.json*",
    "Apache Hudi": ".hoodie",
    "Apache Paimon": "snapshot/snapshot-*",
    "Spark streaming": "_spark_metadata",
}
_DUCKLAKE_PREFIX = "ducklake-"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def list_parquet_files(directory: Path) -> list[Path]:
    """Return the data files under `directory`, sorted. Names that start with "." or "_" are not data."""
    paths = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in PARQUET_SUFFIXES and path.is_file() and not _is_hidden(path, directory)
    )
    if not paths:
        raise ValueError(f"The directory {directory} has no .parquet file. Name a table file instead.")
    if (table_format := _find_table_format(directory, paths)) is not None:
        raise ValueError(
            f"{directory} belongs to a table in the {table_format} format, whose Parquet files can hold "
            "deleted or uncommitted rows.\nExport the current version to plain Parquet, and name that."
        )
    return paths


def read_partition_values(path: Path, directory: Path) -> dict[str, str | None]:
    """Return the text of each subdirectory `key=value` between `directory` and the file `path`."""
    values: dict[str, str | None] = {}
    for name in path.relative_to(directory).parent.parts:
        key, separator, value = name.partition("=")
        if key and separator:
            values[unquote(key)] = None if value == _NULL_PARTITION else unquote(value)
    return values


def _is_hidden(path: Path, directory: Path) -> bool:
    """Return whether `path` is the writer's own, as _temporary is. A partition such as _year=2024 is not."""
    names = path.relative_to(directory).parts
    return any(name.startswith(".") or (name.startswith("_") and "=" not in name) for name in names)


def _find_table_format(directory: Path, paths: list[Path]) -> str | None:
    """Return the table format whose log is in, above or below `directory`, or None."""
    if any(path.name.startswith(_DUCKLAKE_PREFIX) for path in paths):
        return "DuckLake"
    root = directory.resolve()
    leaves = {root / path.relative_to(directory).parent for path in paths}
    for ancestor in sorted({ancestor for leaf in leaves for ancestor in (leaf, *leaf.parents)}):
        for table_format, pattern in _LOG_PATTERNS.items():
            if any(ancestor.glob(pattern)):
                return table_format
    return None
