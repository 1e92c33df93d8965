"""Checks of an output against a command's inputs, which may be directories or standard input."""

import os
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from minrisk.runtime.files import find_descriptor, validate_output_path
from minrisk.tables.formats import PARQUET_SUFFIXES
from minrisk.tables.source import STANDARD_INPUT

_STDOUT_DESCRIPTOR = 1


def is_standard_output(path: Path) -> bool:
    """Return whether `path` is a name of standard output, such as /dev/stdout."""
    return find_descriptor(path) == _STDOUT_DESCRIPTOR


def validate_output(output: Path, inputs: Sequence[Path]) -> None:
    """Raise unless `output` can be written without changing any of `inputs`."""
    validate_output_path(output, [Path("/dev/stdin") if path == STANDARD_INPUT else path for path in inputs])
    if output.suffix.lower() in PARQUET_SUFFIXES:
        for directory in filter(Path.is_dir, inputs):
            if output.resolve().is_relative_to(directory.resolve()):
                raise ValueError(
                    f"Writing {output} would change the input table {directory}. Write it elsewhere."
                )


def validate_standard_output(inputs: Sequence[Path]) -> None:
    """Raise if standard output is redirected to an input. With `>>`, a reader would never reach its end."""
    output_status = os.fstat(sys.stdout.fileno())
    if not stat.S_ISREG(output_status.st_mode):
        return
    for path in filter(Path.is_file, inputs):
        if os.path.samestat(output_status, path.stat()):
            raise ValueError(f"The output is redirected into the input {path}. Choose another file.")
