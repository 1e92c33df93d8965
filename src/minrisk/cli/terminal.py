"""Output for people. Text from a file is printed as text, never as markup or terminal control codes."""

import io
import re
import sys
from collections.abc import Buffer, Iterable, Sequence
from typing import TextIO

from minrisk.runtime.text_blocks import Block, format_cell, tabulate_matrix

# Rich would wrap or crop cells to fit a narrower console.
_UNLIMITED_WIDTH = 100_000
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class TerminalSink:
    """A binary stream that prints complete lines of UTF-8 with their control characters escaped."""

    def write(self, data: Buffer, /) -> int:
        content = bytes(data)
        _write_text(content.decode(), sys.stdout)
        return len(content)


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters as Python escapes. Line feeds and tabs remain."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_result(text: str = "") -> None:
    """Print a line on standard output."""
    _write_text(f"{text}\n", sys.stdout)


def print_diagnostic(text: str) -> None:
    """Print a note or an error on standard error, where it does not mix with results in a pipe."""
    _write_text(f"{text}\n", sys.stderr)


def print_table(rows: Iterable[Sequence[object]], right_aligned: Iterable[int] = ()) -> None:
    """Print indented columns. Those whose indices are not in `right_aligned` are aligned left."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*(Text(_format_cell(cell)) for cell in row))
    for index in right_aligned:
        table.columns[index].justify = "right"
    buffer = io.StringIO()
    Console(file=buffer, width=_UNLIMITED_WIDTH, height=1, color_system=None, force_jupyter=False).print(
        table
    )
    for line in buffer.getvalue().splitlines():
        print_result(line.rstrip())


def print_matrix(
    title: str,
    levels: Sequence[object],
    rows: Sequence[Sequence[object]],
    actions: Sequence[object] | None = None,
) -> None:
    """Print true labels against predictions or `actions`, unless there are too many."""
    print_blocks(tabulate_matrix(title, levels, rows, actions))


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print lines and tables."""
    for block in blocks:
        if isinstance(block, str):
            print_result(block)
        else:
            print_table(*block)


def _format_cell(cell: object) -> str:
    return " ".join(escape_control_characters(format_cell(cell)).split())


def _write_text(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(escape_control_characters(text).encode(encoding, "backslashreplace").decode(encoding))
