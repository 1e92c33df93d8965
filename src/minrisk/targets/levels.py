"""The levels of a problem, with their order and their positions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from minrisk.runtime.arrays import Array, Label, LabelOrder
from minrisk.runtime.messages import format_values
from minrisk.targets.errors import MissingOrderError, OutlyingLevelError
from minrisk.targets.labels import Labels, make_label_array

MAX_LEVELS = 1000
# The largest gap between numeric levels may be this multiple of the sum of the others.
MAX_GAP_RATIO = 5
_RECODING_HINT = (
    " Some scikit-learn wrappers recode labels alphabetically before they fit. "
    "Inside those, code the levels as 0, 1, 2 ..., lowest first, and give no order."
)


@dataclass(frozen=True, eq=False)
class Levels:
    """All the levels, lowest first. The layers below the estimators identify a level by its rank here."""

    order: Array
    declared: bool  # If False, `order` is the sorted distinct labels.
    position_rule: str = "auto"

    def __len__(self) -> int:
        return len(self.order)

    @property
    def numeric(self) -> bool:
        return self.order.dtype.kind in "biuf"

    @cached_property
    def class_ranks(self) -> Array:
        """The rank of each level, in sorted order: `order[class_ranks]` is `classes_`."""
        return self.order.argsort(kind="stable")

    @cached_property
    def rank_by_label(self) -> dict[Label, int]:
        return {label: rank for rank, label in enumerate(self.order.tolist())}

    @cached_property
    def positions(self) -> Array:
        """The coordinate of each level on the scale that bases, named costs and metrics use."""
        self.require_order("Distances between levels need")
        if self.numeric and self.position_rule != "rank":
            values = self.order.astype(np.float64)
            values = -values if values[0] > values[-1] else values
            gaps = (values[1:] - values[:-1]).tolist()
            if min(gaps, default=1) > 0:
                if self.position_rule == "auto":
                    self._validate_gaps(gaps)
                return values
        if self.position_rule == "value":
            raise ValueError(
                'positions="value" needs numbers in increasing or decreasing order, '
                f"not {format_values(self.order)}."
            )
        return np.arange(1.0, len(self) + 1)

    def require_order(self, message_prefix: str) -> None:
        """Raise unless the order is declared or the labels are numbers."""
        if not (self.declared or self.numeric):
            labels = format_values(self.order)
            raise MissingOrderError(
                f"{message_prefix} the order of the labels, which text does not give. Found {labels}: "
                f"list them lowest first, as in order={labels}.",
                self.order.tolist(),
            )

    def get_ranks(self, labels: Iterable[Label], name: str) -> Array:
        """Return the rank of each of a few labels. A label that is not a level raises."""
        labels = list(labels)
        ranks = list(map(self.rank_by_label.get, labels))
        if None in ranks:
            unknown = [label for label in labels if label not in self.rank_by_label]
            location = "in order" if self.declared else "among the levels"
            hint = _RECODING_HINT if name == "y" and set(labels) <= set(range(len(self))) else ""
            raise ValueError(
                f"{name} holds {format_values(unknown)}, not {location}: {format_values(self.order)}.{hint}"
            )
        return np.array(ranks, dtype=np.int32)

    def encode(self, labels: Labels, name: str = "y") -> Array:
        """Return the rank of each row's label."""
        return self.get_ranks(labels.distinct.tolist(), name).take(labels.index)

    def _validate_gaps(self, gaps: list[float]) -> None:
        max_gap = max(gaps, default=0)
        if len(gaps) > 1 and max_gap > MAX_GAP_RATIO * (sum(gaps) - max_gap):
            low, high = self.order[gaps.index(max_gap) :][:2].tolist()
            raise OutlyingLevelError(
                f"The gap between levels {low} and {high} is far larger than the others in "
                f"""{format_values(self.order)}, so one may be a code such as "don't know". Drop its rows, """
                'or pass positions="value" to keep the distances, or positions="rank" to space the levels '
                "evenly.",
                (low, high),
            )


def find_levels(
    columns: Sequence[Labels], order: LabelOrder | None = None, positions: str = "auto"
) -> Levels:
    """Return the levels in `order`, else those that a column's type declares, else the observed labels."""
    if positions not in ("auto", "value", "rank"):
        raise ValueError(f'positions must be "auto", "value" or "rank", not {positions!r}.')
    if order is None:
        order = next((column.declared_order for column in columns if column.declared_order), None)
    levels = _sort_observed_labels(columns) if order is None else _validate_order(order)
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"There are {len(levels):,} distinct labels, and the limit is {MAX_LEVELS:,}. "
            "Is the target an id or a measurement? Bin a measurement into levels first."
        )
    return Levels(levels, order is not None, positions)


def _sort_observed_labels(columns: Sequence[Labels]) -> Array:
    labels: Iterable[Label] = columns[0].distinct
    if len(columns) > 1 or columns[0].distinct.dtype == object:
        labels = dict.fromkeys(label for column in columns for label in column.distinct)
    return np.sort(make_label_array(labels, "y"))


def _validate_order(order: LabelOrder) -> Array:
    if isinstance(order, str | set | frozenset | dict) or not isinstance(order, Iterable):
        raise ValueError(f"order must be a list of all the levels, lowest first, not {order!r}.")
    levels = make_label_array(order, "order").copy()
    if len(set(levels.tolist())) < len(levels):
        raise ValueError(f"order lists a level twice: {format_values(levels)}.")
    if levels.dtype.kind == "f" and not np.isfinite(levels).all():
        raise ValueError(f"order holds NaN or infinity: {format_values(levels)}.")
    return levels
