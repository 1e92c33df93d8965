"""A table of results for a terminal, a notebook or pandas."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from typing import TYPE_CHECKING

from minrisk.runtime.arrays import Array, Label

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """The result of `summary` and of the tests. It prints as text, and displays as HTML in a notebook.

    Parameters
    ----------
    title : str
        The heading.
    keys : dict of str to list
        The columns that identify each row.
    numbers : dict of str to ndarray
        The numeric columns. NaN prints as an empty cell.
    notes : list of str
        The sentences under the table.
    collapsed : ndarray of bool or None
        The rows that only `to_frame` includes.

    Examples
    --------
    >>> import numpy as np
    >>> from minrisk.inference import Table
    >>> table = Table("Estimates", {"term": ["age"]}, {"estimate": np.array([0.5])}, [])
    >>> float(table.to_frame().loc["age", "estimate"])
    0.5
    """

    title: str
    keys: dict[str, Sequence[Label]]
    numbers: dict[str, Array]
    notes: list[str]
    collapsed: Array | None = None

    def to_frame(self) -> pd.DataFrame:
        """Return every row at full precision.

        Returns
        -------
        pandas.DataFrame
            The numeric columns, indexed by the keys.
        """
        import pandas as pd

        return pd.DataFrame({**self.keys, **self.numbers}).set_index(list(self.keys))

    def __repr__(self) -> str:
        import rich.console
        import rich.table

        grid = rich.table.Table(box=None, pad_edge=False)
        for heading in self.keys:
            grid.add_column(heading)
        for heading in self.numbers:
            grid.add_column(heading, justify="right")
        for row in self._format_rows():
            grid.add_row(*map(_escape_control_characters, row))
        text = io.StringIO()
        console = rich.console.Console(
            file=text, width=10_000, color_system=None, force_jupyter=False, markup=False, emoji=False
        )
        console.print(grid)
        lines = [line.rstrip() for line in text.getvalue().splitlines()]
        title, *notes = map(_escape_control_characters, [self.title, *self.notes])
        return "\n".join([title, "", *lines, "", *notes]).rstrip()

    def _repr_html_(self) -> str:
        import pandas as pd

        table = pd.DataFrame(self._format_rows(), columns=[*self.keys, *self.numbers]).to_html(index=False)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        title = f"<p><b>{escape(self.title)}</b></p>"
        # The classes keep a notebook from typesetting a name with dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{title}{table}{notes}</div>'

    def _format_rows(self) -> list[list[str]]:
        columns = [list(map(str, values)) for values in self.keys.values()]
        columns += [
            [_format_number(name, value) for value in values] for name, values in self.numbers.items()
        ]
        rows = [list(row) for row in zip(*columns, strict=True)]
        if self.collapsed is None:
            return rows
        visible: list[list[str]] = []
        for is_collapsed, run in groupby(zip(self.collapsed, rows, strict=True), key=lambda pair: pair[0]):
            run_rows = [row for _, row in run]
            visible += (
                [[f"... {len(run_rows)} more", *[""] * (len(columns) - 1)]] if is_collapsed else run_rows
            )
        return visible


def _format_number(heading: str, value: float) -> str:
    if math.isnan(value):
        return ""
    if heading == "p_value":
        return "<1e-16" if value < 1e-16 else f"{value:.3g}"
    if heading in ("z", "t"):
        return f"{value:.2f}"
    if heading in ("df", "denominator_df"):
        return f"{value:.0f}"
    return f"{value:.6f}" if 1e-3 <= abs(value) < 1e7 else f"{value:.4g}"


def _escape_control_characters(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
