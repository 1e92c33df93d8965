"""The cumulative link model, stated by a formula."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from minrisk.estimators.formula_docs import document_formula_model
from minrisk.estimators.formula_inference import FormulaModel
from minrisk.inference.families import CumulativeFamily
from minrisk.inference.formula.builder import SpecificationBuilder
from minrisk.inference.likelihood.thresholds import THRESHOLD_STRUCTURES, build_threshold_structure
from minrisk.inference.probabilities import CumulativeProbabilities
from minrisk.inference.table import Table
from minrisk.inference.term_tests import run_extension_tests
from minrisk.losses.links import ALL_LINKS
from minrisk.runtime.arrays import CostLike, LabelOrder, Priors
from minrisk.runtime.messages import format_values, validate_choice
from minrisk.runtime.threads import serial_blas
from minrisk.targets.target import Target

MAX_QUADRATURE_NODES = 100


@document_formula_model
@dataclass(eq=False, repr=False)
class CumulativeLinkModel(FormulaModel):
    """Ordinal regression by maximum likelihood, with the signs and parameters of R's `ordinal` package.

    The model is P(level <= k) = F((threshold_k + nominal_k - location - random intercepts) / exp(scale)).
    It predicts the level of minimum expected cost.

    Parameters
    ----------
    formula : str
        The response and the location terms, such as "rating ~ temp * contact + cr(age, df=4) + (1 | judge)".
    nominal : str, default=None
        The terms whose effect differs between thresholds, such as "sex + region".
    scale : str, default=None
        The terms of the logarithm of the latent scale.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default="logit"
        The inverse of the distribution function F.
    threshold : {"flexible", "equidistant", "symmetric"}, default="flexible"
        The structure of the thresholds, and of each nominal effect.
    n_agq : int, default=1
        The number of adaptive Gauss-Hermite nodes, at most 100. One node is the Laplace approximation.
        More need a model with exactly one random intercept.
    $shared_parameters

    Attributes
    ----------
    thresholds_ : Series
        The threshold between each pair of levels, where every nominal column is 0.
    variance_components_ : Series
        The variance of each random intercept, by grouping column.
    random_effects_ : dict of str to Series
        The conditional mode of each group, by grouping column.
    $shared_attributes

    See Also
    --------
    OrdinalLogistic : The model on a feature matrix, with penalties and kernels.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from minrisk import CumulativeLinkModel
    >>> rng = np.random.default_rng(0)
    >>> data = pd.DataFrame({"dose": rng.normal(size=2000), "arm": rng.choice(["a", "b"], 2000)})
    >>> latent = data["dose"] - 2 * (data["arm"] == "b") + rng.logistic(size=2000)
    >>> data["grade"] = np.digitize(latent, [-1, 1])
    >>> CumulativeLinkModel("grade ~ dose + arm").fit(data).params_.round().to_dict()
    {'dose': 1.0, 'arm[T.b]': -2.0, '0|1': -1.0, '1|2': 1.0}
    """

    formula: str
    _: KW_ONLY
    nominal: str | None = None
    scale: str | None = None
    link: str = "logit"
    threshold: str = "flexible"
    n_agq: int = 1
    order: LabelOrder | None = None
    cost: CostLike | None = "absolute"
    priors: Priors | None = None
    positions: str = "auto"
    max_iter: int = 200

    @property
    def requires_order(self) -> bool:
        return True

    @property
    def thresholds_(self) -> pd.Series:
        estimates = self.resolve_fitted().estimates_
        model = estimates.probability_model
        assert isinstance(model, CumulativeProbabilities)
        names = build_threshold_structure("flexible", estimates.family.labels).names
        return pd.Series(model.thresholds[0], names, name="threshold", copy=True)

    @property
    def variance_components_(self) -> pd.Series:
        names = [grouping.name for grouping in self.resolve_fitted().specification_.groupings]
        return pd.Series(self.estimates_.deviations**2, names, name="variance")

    @property
    def random_effects_(self) -> dict[str, pd.Series]:
        groupings = self.resolve_fitted().specification_.groupings
        return {
            grouping.name: pd.Series(modes, grouping.get_labels(), name="mode", copy=True)
            for grouping, modes in zip(groupings, self.estimates_.modes, strict=True)
        }

    def nominal_test(self) -> Table:
        """Test, for each location term, whether its effect differs between thresholds.

        Returns
        -------
        Table
            A likelihood-ratio test for each term, or a Wald test under a survey design.
        """
        return self._test_extensions("nominal")

    def scale_test(self) -> Table:
        """Test, for each location term, whether it also changes the latent scale.

        Returns
        -------
        Table
            A likelihood-ratio test for each term, or a Wald test under a survey design.
        """
        return self._test_extensions("scale")

    def _test_extensions(self, part: str) -> Table:
        estimates = self._get_estimates()
        training = self._get_training_set("Refit it first.")
        with serial_blas:
            return run_extension_tests(estimates, self.specification_, training, part)

    def _parse(self, offset: str | None, candidates: list[str], is_survey: bool) -> SpecificationBuilder:
        validate_choice("link", self.link, ALL_LINKS)
        validate_choice("threshold", self.threshold, THRESHOLD_STRUCTURES)
        if not (isinstance(self.n_agq, Integral) and 1 <= self.n_agq <= MAX_QUADRATURE_NODES):
            raise ValueError(
                f"n_agq must be an integer from 1 to {MAX_QUADRATURE_NODES}, not {self.n_agq!r}."
            )
        builder = SpecificationBuilder.parse(self.formula, self.nominal, self.scale, offset, candidates)
        names = format_values(f"(1 | {':'.join(columns)})" for columns in builder.groupings)
        if self.n_agq > 1 and len(builder.groupings) != 1:
            raise ValueError(
                f"n_agq={self.n_agq} needs exactly one random intercept, but the formula has {names}."
            )
        if is_survey and builder.groupings:
            raise ValueError(
                f"The random intercepts {names} cannot be combined with sampling_weights, cluster or strata. "
                "Use either to account for the groups."
            )
        return builder

    def _build_family(self, target: Target) -> CumulativeFamily:
        present = target.present
        gaps = np.setdiff1d(np.arange(present[0], present[-1]), present)
        if self.threshold != "flexible" and len(gaps):
            raise ValueError(
                f"threshold={self.threshold!r} needs rows in every inner level, but "
                f"{format_values(target.levels.order[gaps])} have none."
            )
        return CumulativeFamily(
            target.levels.order[present].tolist(), self.link, self.threshold, int(self.n_agq)
        )
