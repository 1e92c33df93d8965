"""The interface of training features, and the features of a linear model."""

from dataclasses import dataclass
from typing import Protocol

from minrisk.linalg.design import DesignMatrix
from minrisk.linalg.scaling import Scaling
from minrisk.runtime.arrays import Array, FittedAttributes


class Features(Protocol):
    """The training rows as a solver accesses them, and the conversion of its weights to attributes."""

    @property
    def design(self) -> DesignMatrix: ...

    def export(self, weights: Array) -> tuple[FittedAttributes, Array]:
        """Return the fitted attributes that define the projections, and a constant to add to those."""


@dataclass(frozen=True, eq=False)
class LinearFeatures:
    """The columns of X after `scaling`."""

    scaling: Scaling
    design: DesignMatrix

    def export(self, weights: Array) -> tuple[FittedAttributes, Array]:
        """Implement `Features.export`."""
        coef, shift = self.scaling.to_user_units(weights)
        return {"coef_": coef}, shift
