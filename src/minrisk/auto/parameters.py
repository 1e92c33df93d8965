"""The parameters of `AutoClassifier`, in a class that the modules of its search can import."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Protocol

from minrisk.decision.constraints import ConstraintSettings
from minrisk.estimators.base import CostClassifier
from minrisk.runtime.arrays import (
    CostLike,
    IndexArray,
    Label,
    LabelOrder,
    MatrixLike,
    Priors,
    RandomStateLike,
    VectorLike,
)


class Splitter(Protocol):
    """A scikit-learn cross-validator. Naming its base class would import `sklearn.model_selection`."""

    def split(self, X: MatrixLike, y: VectorLike) -> Iterable[tuple[IndexArray, IndexArray]]: ...


@dataclass(eq=False, repr=False)
class AutoParameters(CostClassifier):
    """`AutoClassifier` documents the parameters."""

    order: LabelOrder | None = None
    cost: CostLike | None = None
    priors: Priors | None = None
    time_limit: float | None = 60
    models: str | Iterable[str] | None = None
    _: KW_ONLY
    positions: str = "auto"
    kinds: Mapping[Hashable, str] | None = None
    decimal: str | None = None
    day_first: bool | None = None
    group_column: Hashable | None = None
    time_column: Hashable | None = None
    cv: int | Splitter | Iterable[tuple[IndexArray, IndexArray]] | None = None
    monotonic_cst: Mapping[Hashable, int] | None = None
    max_rate: Mapping[Label, float] | None = None
    min_recall: Mapping[Label, float] | None = None
    confidence: float | None = None
    coverage: float | None = None
    n_jobs: int | None = -1
    verbose: bool | int | str = "auto"
    random_state: RandomStateLike = None

    @property
    def constraint_settings(self) -> ConstraintSettings:
        return ConstraintSettings(self.max_rate, self.min_recall, self.confidence, self.coverage)
