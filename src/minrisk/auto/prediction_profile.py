"""The rate of each prediction in training, against which drift is measured."""

import numpy as np

from minrisk.auto.fitting import FitOutcome
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.profiling import is_representative, sample_training_rows, store_prediction_profile


def profile_predictions(model: CostClassifier, outcome: FitOutcome) -> None:
    """Set the `prediction_profile_` of the `AutoClassifier` that has just been fitted to `outcome`."""
    table = outcome.problem.table
    probabilities = outcome.trial.evaluation.probabilities
    has_representative_fit = is_representative(outcome.attributes["model_"], len(table))
    if has_representative_fit or probabilities is None or model.policy.costs.columns:
        predictions = model.predict(table.take(sample_training_rows(np.ones(len(table)))))
    else:  # Trees reproduce their training labels, so the out-of-fold rates are closer to those of new rows.
        with np.errstate(divide="ignore"):
            predictions = model.policy(np.log(probabilities[: len(table)]))
    store_prediction_profile(model, predictions, has_representative_fit)
