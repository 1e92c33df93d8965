"""The learner of each model family, its share of the time, and the problems for which it is a default."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from sklearn.base import BaseEstimator

from minrisk.auto.families import FAMILY_NAMES, Family
from minrisk.estimators.basis import BasisClassifier
from minrisk.estimators.crammer_singer import CrammerSinger
from minrisk.estimators.margin import MarginClassifier
from minrisk.estimators.mord import MORD
from minrisk.estimators.msvm import MSVM
from minrisk.estimators.multinomial_logistic import MultinomialLogistic
from minrisk.estimators.ordinal_logistic import OrdinalLogistic
from minrisk.estimators.piecewise_mord import PiecewiseMORD
from minrisk.estimators.rounded_regression import RoundedRegression
from minrisk.estimators.svor import SVOR
from minrisk.learners.base import Capabilities, Learner
from minrisk.learners.convex import ConvexLearner, PiecewiseBasisLearner
from minrisk.learners.forest import Forest, ForestLearner
from minrisk.learners.gaussian_process import GaussianProcess, GaussianProcessLearner
from minrisk.learners.lightgbm import BoostedTrees, LightGBMLearner
from minrisk.learners.score_link import MAX_LINK_LEVELS
from minrisk.runtime.messages import format_values

# A hinge model has the exact kernel up to this many samples, and at most `MAX_HINGE_RANK` beyond.
MAX_EXACT_KERNEL_SAMPLES = 2500
MAX_HINGE_RANK = 1000
# The features of all the folds together, and those of the final fit, have at most this many entries. The
# rows are subsampled to that end, because a lower rank would make the model worse as the table grows.
MAX_KERNEL_ENTRIES = 20_000_000
# Beyond this many ordered levels, a model with separate parameters for each level is not a default.
MAX_NOMINAL_LEVELS = 30


@dataclass(frozen=True)
class LabelProfile:
    """The properties of the labels that determine the default families."""

    is_ordered: bool
    level_count: int

    @property
    def is_ordinal(self) -> bool:
        return self.is_ordered and self.level_count > 2


@dataclass(frozen=True)
class FamilySpec:
    """`budget_weight` is the family's relative share of the time limit."""

    learner_class: type[Learner]
    estimator_class: type[BaseEstimator]
    budget_weight: float
    is_default: Callable[[LabelProfile], bool]
    parameters: Mapping[str, object] = field(default_factory=dict)
    requires_order: bool = False
    ordinal_parameters: Mapping[str, object] = field(default_factory=dict)  # for three or more ordered levels
    max_rank: int | None = None  # of a kernel. None allows the exact kernel.
    features: str | None = None  # the `FeatureStack.features` with which the search starts

    @property
    def has_kernel(self) -> bool:
        return "kernel" in self.parameters

    @property
    def capabilities(self) -> Capabilities:
        return self.build_learner({}).capabilities

    def supports_monotonic_cst(self, level_count: int) -> bool:
        """Return whether the probabilities follow from one score, which can be made monotone."""
        if self.features == "interactions":  # A ratio or a difference is not monotone in both columns.
            return False
        has_one_score = self.estimator_class is OrdinalLogistic or self.parameters.get("loss") == "cumulative"
        is_binary_logistic = level_count == 2 and self.estimator_class in (MultinomialLogistic, BoostedTrees)
        return (has_one_score or is_binary_logistic) and not self.has_kernel

    def build_learner(self, shared_parameters: Mapping[str, object]) -> Learner:
        """Return the learner, whose estimator takes those of `shared_parameters` that it has."""
        estimator = self.estimator_class(**self.parameters)
        names = estimator.get_params(deep=False).keys() & shared_parameters.keys()
        estimator.set_params(**{name: shared_parameters[name] for name in names})
        rank = shared_parameters.get("rank")
        return self.learner_class(
            estimator, max_rows=MAX_KERNEL_ENTRIES // rank if isinstance(rank, int) else None
        )

    def select_rank(self, sample_count: int) -> int | None:
        """Return the `rank` of the kernel approximation, or None for the exact kernel or for no kernel."""
        if not self.has_kernel or (self.max_rank is None and sample_count <= MAX_EXACT_KERNEL_SAMPLES):
            return None
        return self.max_rank or MAX_HINGE_RANK


def _is_ordinal(labels: LabelProfile) -> bool:
    return labels.is_ordinal


def _is_not_ordinal(labels: LabelProfile) -> bool:
    return not labels.is_ordinal


def _is_binary(labels: LabelProfile) -> bool:
    return labels.level_count == 2


def _is_nominal_multiclass(labels: LabelProfile) -> bool:
    return not labels.is_ordered and labels.level_count > 2


def _has_few_levels(labels: LabelProfile) -> bool:
    return labels.level_count <= MAX_NOMINAL_LEVELS


def _supports_nominal_model(labels: LabelProfile) -> bool:
    return _has_few_levels(labels) or not labels.is_ordered


def _supports_score_link(labels: LabelProfile) -> bool:
    return labels.level_count <= MAX_LINK_LEVELS


def _accept_labels(labels: LabelProfile) -> bool:
    return True


def _reject_labels(labels: LabelProfile) -> bool:
    return False


_RBF = {"kernel": "rbf"}

# The first default family is the one that gives a model under any time limit.
PORTFOLIO: dict[str, FamilySpec] = {
    Family.ORDINAL_LOGISTIC: FamilySpec(
        ConvexLearner, OrdinalLogistic, 1.5, _is_ordinal, requires_order=True
    ),
    Family.MULTINOMIAL_LOGISTIC: FamilySpec(ConvexLearner, MultinomialLogistic, 1, _supports_nominal_model),
    Family.ORDINAL_LIGHTGBM: FamilySpec(
        LightGBMLearner,
        BoostedTrees,
        4,
        _is_ordinal,
        {"loss": "cumulative"},
        requires_order=True,
        features="residual",
    ),
    Family.GAUSSIAN_PROCESS: FamilySpec(GaussianProcessLearner, GaussianProcess, 3.5, _supports_score_link),
    Family.INTERACTION_LIGHTGBM: FamilySpec(
        LightGBMLearner,
        BoostedTrees,
        3,
        _accept_labels,
        {"smoothing": "much", "learning_rate": 0.15},
        ordinal_parameters={"loss": "cumulative"},
        features="interactions",
    ),
    Family.LIGHTGBM: FamilySpec(
        LightGBMLearner, BoostedTrees, 2, _supports_nominal_model, features="categories"
    ),
    Family.FOREST: FamilySpec(ForestLearner, Forest, 2, _has_few_levels),
    Family.KERNEL_ORDINAL_LOGISTIC: FamilySpec(
        ConvexLearner, OrdinalLogistic, 1.2, _is_ordinal, _RBF, requires_order=True, max_rank=400
    ),
    Family.KERNEL_MULTINOMIAL_LOGISTIC: FamilySpec(
        ConvexLearner, MultinomialLogistic, 0.7, _supports_nominal_model, _RBF, max_rank=300
    ),
    Family.PIECEWISE_LOGISTIC: FamilySpec(
        PiecewiseBasisLearner, BasisClassifier, 0.3, _is_ordinal, {"loss": "logistic"}, requires_order=True
    ),
    Family.SVOR: FamilySpec(ConvexLearner, SVOR, 0.2, _is_ordinal, requires_order=True),
    Family.MORD: FamilySpec(ConvexLearner, MORD, 0.2, _is_ordinal, requires_order=True),
    Family.PIECEWISE_MORD: FamilySpec(ConvexLearner, PiecewiseMORD, 0.15, _is_ordinal, requires_order=True),
    Family.MARGIN: FamilySpec(ConvexLearner, MarginClassifier, 0.2, _is_binary),
    Family.CRAMMER_SINGER: FamilySpec(ConvexLearner, CrammerSinger, 0.15, _is_nominal_multiclass),
    Family.KERNEL_SVOR: FamilySpec(ConvexLearner, SVOR, 0.15, _is_ordinal, _RBF, requires_order=True),
    Family.MSVM: FamilySpec(ConvexLearner, MSVM, 0.2, _is_not_ordinal, _RBF),
    Family.KERNEL_CRAMMER_SINGER: FamilySpec(ConvexLearner, CrammerSinger, 0.15, _reject_labels, _RBF),
    Family.KERNEL_MORD: FamilySpec(ConvexLearner, MORD, 0.15, _reject_labels, _RBF, requires_order=True),
    Family.ROUNDED_REGRESSION: FamilySpec(
        ConvexLearner, RoundedRegression, 0.15, _reject_labels, requires_order=True
    ),
}


def read_family_names(models: str | Iterable[str] | None) -> list[str]:
    """Return the distinct names in the `models` parameter, or an empty list for None."""
    if models is None:
        return []
    names = list(dict.fromkeys([models] if isinstance(models, str) else models))
    if not names or any(name not in PORTFOLIO for name in names):
        choices = format_values(FAMILY_NAMES, len(FAMILY_NAMES))
        raise ValueError(f"models must list some of {choices}, not {models!r}.")
    return list(map(str, names))


def list_default_families(labels: LabelProfile) -> list[str]:
    """Return the names of the families that are searched when `models` is None."""
    return [str(name) for name, spec in PORTFOLIO.items() if spec.is_default(labels)]
