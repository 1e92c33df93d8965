"""The wording of errors on the command line."""

import re
from pathlib import Path

MAX_MESSAGE_LINES = 2

# The library's messages name Python parameters, for which the command line has options.
_OPTIONS_BY_PARAMETER = {
    r'\bpositions="(value|rank)"': r"--positions \1",
    r"\b(order|priors)=(?=[.,]|\s|$)": r"--\1",
    r'\b(variance|threshold)=["\'](jackknife|equidistant|symmetric)["\']': r"--\1 \2",
    r"\bn_agq(=| (?=must))": "--n-agq ",
    r"\b(max|min)_(rate|recall)\b(?![')])": r"--\1-\2",
    r"^cost(?= (?:has|is|makes) )": "--cost",
    r"\bNo family in models\b": "No --model",
    r"\bgroup_column=?(?![')])": "--group",
    r"\bmonotonic_cst\b(?![')])": "--increasing or --decreasing",
    r"\btime_column\b(?![')])": "--time-column",
    r"\btime_limit\b(?![')])": "--time-limit",
}


class UsageError(Exception):
    """The arguments do not follow the command's syntax."""


def format_cli_error(error: Exception) -> str:
    """Return a message of at most `MAX_MESSAGE_LINES` lines that names the cause of `error`."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows or columns, or a linear --model."
    lines = str(error).strip().splitlines() or [""]
    if isinstance(error, UsageError | ValueError | OSError | ImportError):
        return rename_parameters("\n".join(lines[:MAX_MESSAGE_LINES]))
    return (
        f"{type(error).__name__}: {lines[0]}\nThis is a bug in minrisk. MINRISK_DEBUG=1 shows the traceback."
    )


def rename_parameters(message: str) -> str:
    """Return `message` with the names of options in place of the names of Python parameters."""
    for parameter_pattern, option in _OPTIONS_BY_PARAMETER.items():
        message = re.sub(parameter_pattern, option, message)
    return message


def validate_model_exists(path: Path) -> None:
    """Raise unless there is a file at `path`."""
    if not path.exists():
        raise FileNotFoundError(f"There is no model file {path}.")
