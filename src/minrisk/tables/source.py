"""The location of a table's bytes: a file, a directory, or a temporary copy of a pipe."""

import shutil
import sys
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

STANDARD_INPUT = Path("-")
PARQUET_SUFFIXES = (".parquet", ".pq")

# A pipe has no file name extension, so its first bytes select the reader.
_SUFFIX_BY_SIGNATURE = {
    b"{": ".jsonl",
    b"PAR1": ".parquet",
    b"PK\x03\x04": ".xlsx",
    b"\x1f\x8b": ".csv.gz",
    b"$FL2": ".sav",
    b"<stata_dta>": ".dta",
}


@dataclass(frozen=True)
class Source:
    """A path that can be read repeatedly, and the name that messages use for it."""

    path: Path
    name: str

    def __str__(self) -> str:
        return self.name

    def open_stream(self) -> pa.NativeFile:
        """Return the content as a binary stream, decompressed if the name ends in .gz."""
        return pa.input_stream(self.path, compression="gzip" if is_gzipped(self.path) else None)


def is_gzipped(path: Path) -> bool:
    """Return whether the name ends in .gz."""
    return path.suffix.lower() == ".gz"


def get_format_suffix(path: Path) -> str:
    """Return the extension that names the format, in lower case: ".tsv" for a.TSV.gz."""
    return Path(path.stem if is_gzipped(path) else path.name).suffix.lower()


def resolve_source(path: Path) -> Source:
    """Return the source for `path`, which may be "-" for standard input."""
    if path == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise ValueError("The table is '-', but nothing is piped to standard input.")
        return _copy_pipe(sys.stdin.buffer, "standard input")
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.is_fifo():
        with open(path, "rb") as stream:
            return _copy_pipe(stream, str(path))
    if not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is a device or a socket, not a table file.")
    return Source(path, str(path))


def _copy_pipe(stream: BinaryIO, name: str) -> Source:
    """Copy `stream` to a temporary file that is deleted with the result, since readers need two passes."""
    head = stream.read(max(map(len, _SUFFIX_BY_SIGNATURE)))
    suffixes = (suffix for signature, suffix in _SUFFIX_BY_SIGNATURE.items() if head.startswith(signature))
    with tempfile.NamedTemporaryFile(suffix=next(suffixes, ".csv"), delete=False) as copy:
        source = Source(Path(copy.name), name)
        weakref.finalize(source, source.path.unlink, missing_ok=True)
        copy.write(head)
        shutil.copyfileobj(stream, copy)
    return source
