"""A traced model, and the state that tracing collects."""

from dataclasses import dataclass, field
from typing import NamedTuple

from minrisk.export.tensor import Input, Tensor, is_finite
from minrisk.runtime.arrays import Label


class UnsupportedModelError(ValueError):
    """A part of a model has no exact equivalent in the format."""

    def __init__(self, subject: str, reason: str = "it has no converter") -> None:
        super().__init__(f"Cannot export {subject}: {reason}.")


class Check(NamedTuple):
    """A row is invalid if any of its entries of `is_invalid` is true. `message` states the cause."""

    is_invalid: Tensor
    message: str


@dataclass
class Tracer:
    """Collects the inputs that converters read, and the conditions under which `predict` raises."""

    linear_only: bool = False
    inputs: dict[str, Input] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)

    def get_input(self, name: str, kind: str = "number") -> Input:
        """Return the input of the raw column `name`, which is declared on first use."""
        column = self.inputs.setdefault(name, Input("Input", (), 1, name, kind))
        if column.kind != kind:
            raise UnsupportedModelError(
                f"the column {name!r}", f"the model reads it both as a {column.kind} and as a {kind}"
            )
        return column

    def reject_rows(self, is_invalid: Tensor, message: str) -> None:
        self.checks.append(Check(is_invalid, message))

    def require_finite(self, values: Tensor, message: str) -> None:
        self.reject_rows(~is_finite(values), message)


@dataclass(frozen=True, eq=False)
class Program:
    """The prediction of a row is the first of `actions` for which `is_optimal` is true."""

    inputs: list[Input]
    checks: list[Check]
    is_optimal: Tensor
    actions: list[Label]  # all of one type: str, bool, int or float
    classes: list[Label]
    probabilities: Tensor | None  # following `classes`
