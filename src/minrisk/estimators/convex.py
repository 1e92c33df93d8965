"""The parameters and the predictor of every model of the form scores = basis @ W @ features(x) + b."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import Tags

from minrisk.estimators.base import CostClassifier
from minrisk.estimators.formulations.base import Formulation, LabelSettings, Penalty
from minrisk.estimators.policy_attributes import get_action_indices
from minrisk.kernels.expansion import KernelExpansion
from minrisk.kernels.settings import DEFAULT_MATRIX_MEMORY, KernelSettings
from minrisk.linalg.validation import read_matrix, validate_columns
from minrisk.predictors.base import OutputLayer, ScoreFunction
from minrisk.predictors.evaluation import evaluate_predictor
from minrisk.predictors.kernel import KernelPredictor
from minrisk.predictors.linear import LinearPredictor
from minrisk.predictors.outputs import BasisOutput
from minrisk.runtime.arrays import Array, CostLike, LabelOrder, Matrix, MatrixLike, Priors, RandomStateLike
from minrisk.runtime.messages import validate_choice
from minrisk.solvers.problem import Result

if TYPE_CHECKING:
    from collections.abc import Callable

type KernelLike = str | Callable[[Matrix, Matrix], Matrix]


@dataclass(kw_only=True, eq=False, repr=False)
class ConvexClassifier(CostClassifier):
    """A classifier that solves a convex problem. A subclass provides `formulation` and `fit`."""

    order: LabelOrder | None = None
    cost: CostLike | None = "zero_one"
    priors: Priors | None = None
    positions: str = "auto"
    alpha: float | str = "auto"
    kernel: KernelLike = "linear"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    rank: int | None = None
    kernel_memory: float | None = None
    standardize: bool | str = "auto"
    penalize_intercept: bool = False
    tol: float | None = None
    solver: str = "auto"
    max_iter: int = 10_000
    n_jobs: int | None = None
    verbose: int = 0
    random_state: RandomStateLike = None

    if TYPE_CHECKING:  # Fitted attributes, which are not fields of the dataclass.
        coef_: Array = NotImplemented
        basis_: Array = NotImplemented
        intercept_: Array = NotImplemented
        thresholds_: Array = NotImplemented
        alpha_: float = NotImplemented
        result_: Result = NotImplemented
        n_features_in_: int = NotImplemented

    @property
    def formulation(self) -> Formulation:
        """The optimization problem that the parameters state."""
        raise NotImplementedError

    @property
    def is_probabilistic(self) -> bool:
        return self.formulation.is_probabilistic

    @property
    def requires_order(self) -> bool:
        return self.formulation.requires_order

    @property
    def effective_tol(self) -> float:
        """The `tol` parameter, with None replaced by the default of the loss."""
        return self.formulation.default_tol if self.tol is None else self.tol

    @property
    def kernel_settings(self) -> KernelSettings:
        memory = DEFAULT_MATRIX_MEMORY if self.kernel_memory is None else self.kernel_memory
        return KernelSettings(self.kernel, self.gamma, self.degree, self.coef0, self.rank, memory)

    @property
    def predictor(self) -> LinearPredictor | KernelPredictor:
        """The fitted state, which maps validated rows to scores in rank order."""
        output = self.resolve_fitted()._build_output()
        if "dual_coef_" in vars(self):
            expansion = KernelExpansion.from_attributes(self.kernel_settings, vars(self))
            return KernelPredictor(expansion, output, self.n_jobs)
        return LinearPredictor(self.coef_, output)

    def validate_parameters(self) -> None:
        """Raise if a parameter is invalid.

        :meta private:
        """
        self.formulation.validate()
        # Built-in types come first, because a test against an abstract type is slow.
        if not (isinstance(tol := self.effective_tol, float | Real) and 0 < tol < 1):
            raise ValueError(f"tol must be a number between 0 and 1, not {self.tol!r}.")
        if not (isinstance(self.max_iter, int | Integral) and self.max_iter >= 1):
            raise ValueError(f"max_iter must be an integer of at least 1, not {self.max_iter!r}.")
        validate_choice("standardize", self.standardize, ["auto", True, False])
        self.kernel_settings.validate()

    def read_features(self, X: MatrixLike) -> tuple[Matrix, Array | None]:
        """Return X as a matrix, whose values may not be finite, and the names of its columns.

        :meta private:
        """
        return read_matrix(X, keep_integers=self._converts_in_batches)

    def validate_features(self, X: MatrixLike) -> tuple[Matrix, Array | None]:
        """As `read_features`, and raise unless the columns are those of training.

        :meta private:
        """
        fitted_names = vars(self.resolve_fitted()).get("feature_names_in_")
        matrix, names = read_matrix(X, keep_integers=self._converts_in_batches, keep_default_names=True)
        validate_columns(matrix, names, self.n_features_in_, fitted_names, type(self).__name__)
        return matrix, names

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        matrix, names = self.validate_features(X)
        return evaluate_predictor(self.predictor, matrix, names, function, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        tags.classifier_tags.poor_score = self.requires_order  # The checks' classes have no order.
        return tags

    @property
    def _converts_in_batches(self) -> bool:
        """Whether integer features become floats in batches. A user's kernel gets floats at once."""
        return isinstance(self.kernel, str) and self.kernel != "precomputed"

    def _build_output(self) -> OutputLayer:
        by_rank = (self.class_ranks_ if "class_shares_" in vars(self) else get_action_indices(self)).argsort()
        intercept = self.intercept_
        if "class_shares_" in vars(self):
            intercept = np.where(self.class_shares_ > 0, intercept, -np.inf)
        return BasisOutput(self.basis_[by_rank], intercept[by_rank])

    def _get_shared_settings(self) -> tuple[LabelSettings, Penalty]:
        """Return the first two arguments of every formulation."""
        labels = LabelSettings(self.order, self.positions, self.cost, self.priors, type(self).__name__)
        return labels, Penalty(self.alpha, self.penalize_intercept)
