"""Aliases for the array and input types that appear in signatures."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import scipy.sparse as sp
    from narwhals.typing import IntoFrame, IntoSeries

type Array = np.ndarray
type FloatArray = NDArray[np.floating]
type IndexArray = NDArray[np.integer]
type SparseMatrix = sp.csr_array | sp.csr_matrix
# A validated feature matrix.
type Matrix = Array | SparseMatrix

# The arguments of public methods, before validation.
type MatrixLike = ArrayLike | sp.sparray | sp.spmatrix | IntoFrame
type VectorLike = ArrayLike | Sequence[Label] | IntoSeries
type Label = Hashable
type LabelOrder = Iterable[Label]
type Priors = Mapping[Label, float]
type RandomStateLike = int | np.random.RandomState | None
type CostLike = str | Callable[[float, float], float] | ArrayLike | IntoFrame
# The attributes that a fit sets on an estimator, by name.
type FittedAttributes = dict[str, object]
