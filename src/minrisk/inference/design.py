"""The numeric inputs of a likelihood model for some rows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from minrisk.runtime.arrays import Array, Matrix


class Column(NamedTuple):
    """A column of a design."""

    part: str  # "location", "nominal" or "scale"
    term: str
    name: str


@dataclass(frozen=True, eq=False)
class Design:
    """The model matrices, without intercept columns. A multinomial model uses only `location`."""

    location: Matrix
    nominal: Matrix
    scale: Matrix
    offset: Array
    groups: list[Array]  # for each random intercept, the rows' group indices, with -1 for a new group

    @classmethod
    def from_matrix(cls, X: Matrix) -> Self:
        """Return the design of a model that has only location effects."""
        empty = sp.csr_array((X.shape[0], 0))
        return cls(X, empty, empty, np.zeros(X.shape[0]), [])

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, rows: slice | Array) -> Design:
        groups = [codes[rows] for codes in self.groups]
        return Design(self.location[rows], self.nominal[rows], self.scale[rows], self.offset[rows], groups)
