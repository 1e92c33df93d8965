"""Two-class large-margin classifiers."""

from dataclasses import dataclass, field

from sklearn.utils import Tags

from minrisk.estimators.formulations.base import Formulation
from minrisk.estimators.formulations.margin import MarginLoss
from minrisk.estimators.hinge import HingeClassifier
from minrisk.estimators.parameter_docs import document_estimator


@document_estimator
@dataclass(kw_only=True, eq=False, repr=False)
class MarginClassifier(HingeClassifier):
    """A two-class classifier with a loss of the margin t, which is `w.x + b` for the higher class.

    Each row's loss is multiplied by the cost of misclassifying it, except that the logistic loss fits
    probabilities and applies the Bayes rule to them.

    Parameters
    ----------
    loss : {"hinge", "squared_hinge", "squared", "exponential", "logistic"}, default="hinge"
        Respectively `max(1 - t, 0)`, `max(1 - t, 0)^p`, `|1 - t|^p`, `exp(-t)` and `log(1 + exp(-t))`.
    p : float, default=2
        The exponent of "squared_hinge" and "squared", at least 1.
    $convex_parameters

    Attributes
    ----------
    $convex_attributes
    $prior_attributes
    log_likelihood_ : float
        With `loss="logistic"`, the log-likelihood of the training rows.

    Examples
    --------
    >>> from minrisk import MarginClassifier
    >>> model = MarginClassifier("exponential").fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0.5], [4.5]]).tolist()
    ['no', 'yes']
    """

    loss: str = field(default="hinge", kw_only=False)
    p: float = 2
    tol: float | None = None

    @property
    def formulation(self) -> Formulation:
        return MarginLoss(*self._get_shared_settings(), self.loss, self.p)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
