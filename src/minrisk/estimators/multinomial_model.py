"""Multinomial logistic regression, stated by a formula."""

from dataclasses import KW_ONLY, dataclass

from minrisk.estimators.formula_docs import document_formula_model
from minrisk.estimators.formula_inference import FormulaModel
from minrisk.inference.families import MultinomialFamily
from minrisk.inference.formula.builder import SpecificationBuilder
from minrisk.runtime.arrays import CostLike, LabelOrder, Priors
from minrisk.targets.target import Target


@document_formula_model
@dataclass(eq=False, repr=False)
class MultinomialModel(FormulaModel):
    """Multinomial logistic regression by maximum likelihood, for labels that have no order.

    Each level is compared with the first of `order_`, and its parameters are named `level:column`. The model
    predicts the class of minimum expected cost.

    Parameters
    ----------
    formula : str
        The response and the terms, such as "choice ~ income + region". Offsets and random intercepts
        are not supported.
    $shared_parameters

    Attributes
    ----------
    $shared_attributes

    See Also
    --------
    MultinomialLogistic : The model on a feature matrix, with penalties and kernels.

    Examples
    --------
    >>> from minrisk import MultinomialModel
    >>> data = {"mode": ["bus", "car", "bus", "car"], "rain": [0, 0, 1, 1], "trips": [40, 40, 10, 30]}
    >>> model = MultinomialModel("mode ~ rain").fit(data, frequency_weights="trips")
    >>> round(float(model.params_["car:rain"]), 4)
    1.0986
    """

    formula: str
    _: KW_ONLY
    order: LabelOrder | None = None
    cost: CostLike | None = "zero_one"
    priors: Priors | None = None
    positions: str = "auto"
    max_iter: int = 200

    def _parse(self, offset: str | None, candidates: list[str], is_survey: bool) -> SpecificationBuilder:
        builder = SpecificationBuilder.parse(self.formula, None, None, offset, candidates)
        if builder.groupings:
            raise ValueError(
                "MultinomialModel has no random intercepts. For clustered standard errors, pass cluster."
            )
        if builder.offsets:
            raise ValueError(f"MultinomialModel has no offsets, but was given {builder.offsets[0].name}.")
        return builder

    def _build_family(self, target: Target) -> MultinomialFamily:
        return MultinomialFamily(target.levels.order[target.present].tolist())
