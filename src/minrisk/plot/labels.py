"""Tick labels and legends that show user-supplied text literally."""

from collections.abc import Sequence
from typing import TypedDict
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from minrisk.runtime.arrays import Label
from minrisk.runtime.plain_text import truncate_label

MAX_LABEL_LENGTH = 40
MAX_TICKS = 20
# Labels on the x axis are rotated if they would need more characters than this.
MAX_HORIZONTAL_CHARACTERS = 40


class TextOptions(TypedDict):
    parse_math: bool
    usetex: bool


# By default, Matplotlib parses "$5 to $10" as a formula.
LITERAL_TEXT = TextOptions(parse_math=False, usetex=False)

_legend_names: WeakKeyDictionary[Line2D, str] = WeakKeyDictionary()


def format_label(label: object) -> str:
    return truncate_label(label, MAX_LABEL_LENGTH)


def set_level_ticks(axis: Axis, labels: Sequence[Label]) -> None:
    """Label the coordinates 0, 1, 2, ... of `axis`, or a subset if there are more than `MAX_TICKS`."""
    ranks = np.arange(len(labels))
    if len(labels) > MAX_TICKS:
        ranks = np.intersect1d(ranks, MaxNLocator(integer=True).tick_values(0, len(labels) - 1)).astype(int)
    texts = [format_label(labels[rank]) for rank in ranks.tolist()]
    if isinstance(axis, XAxis) and len(texts) * max(map(len, texts)) > MAX_HORIZONTAL_CHARACTERS:
        axis.set_ticks(ranks, texts, rotation=40, ha="right", rotation_mode="anchor", **LITERAL_TEXT)
    else:
        axis.set_ticks(ranks, texts, **LITERAL_TEXT)


def set_legend_name(line: Line2D, name: str | None) -> None:
    """Register `line` for `draw_legend`, unless `name` is None."""
    if name is not None:
        _legend_names[line] = name
        line.set_label(name.replace("$", r"\$"))  # for a legend that the caller creates


def draw_legend(ax: Axes) -> None:
    """Draw a legend of the registered lines on `ax`, including those of earlier displays."""
    lines = [line for line in ax.lines if line in _legend_names]
    if not lines:
        return
    # Matplotlib omits a label that starts with "_", so placeholders are replaced after the legend is built.
    legend = ax.legend(lines, ["placeholder"] * len(lines), fontsize="small")
    for entry, line in zip(legend.get_texts(), lines, strict=True):
        entry.set(text=_legend_names[line], **LITERAL_TEXT)
