"""Other costs and priors for a saved model, with no refit, as `predict` and `evaluate` take them."""

from pathlib import Path

import pandas as pd

from minrisk.cli.constraint_arguments import restate_constraint_errors
from minrisk.cli.label_arguments import match_priors, parse_cost, parse_priors
from minrisk.cli.options import CostOptions
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.policy_attributes import UnknownTrainingPriorsError
from minrisk.preprocessing.errors import format_values
from minrisk.tables.cost_file import CostFile
from minrisk.tables.options import FileOptions
from minrisk.targets.errors import MissingOrderError


def override_costs(model: CostClassifier, options: CostOptions, file_options: FileOptions) -> None:
    """Apply --cost, --over, --under and --priors to `model` in place, so that any enclosing pipeline follows.

    Call it before `open_model_input`, which reads the columns of the new cost.
    """
    cost = parse_cost(options)
    priors = None if options.priors is None else parse_priors(options.priors)
    if cost is None and priors is None:
        return
    validate_has_probabilities(model, "Changing the costs or the priors")
    levels = model.order_.tolist()
    if isinstance(cost, Path):
        column_names = dict.fromkeys([*vars(model).get("feature_names_in_", ()), *model.policy.costs.columns])
        cost_file = CostFile.open(cost, list(map(str, levels)), file_options)
        cost = cost_file.read_costs(levels, list(column_names)).table
    actions = cost.columns.tolist() if isinstance(cost, pd.DataFrame) else levels
    limited_actions = model.constraint_settings.max_rate or {}
    if cost is not None and (absent := [action for action in limited_actions if action not in actions]):
        raise ValueError(
            f"The model was fitted with --max-rate for {format_values(absent)}, but the actions of the new "
            f"cost are {format_values(actions)}.\nKeep that action, or fit the model again."
        )
    try:
        with restate_constraint_errors():
            updated = model if cost is None else model.with_cost(cost)
            if priors is not None:
                updated = updated.with_priors(match_priors(priors, levels))
    except MissingOrderError:
        raise ValueError(
            "This cost needs the order of the labels, and the model was fitted without --order.\n"
            "Give the costs as a file, or fit the model again with --order."
        ) from None
    except UnknownTrainingPriorsError:
        raise ValueError(
            "--priors needs the class proportions in training, which this model lacks."
        ) from None
    model.__dict__.clear()
    model.__dict__.update(vars(updated))


def validate_has_probabilities(model: CostClassifier, purpose: str) -> None:
    """Raise ValueError unless `model` is probabilistic. `purpose` is the subject of the message."""
    if not model.is_probabilistic:
        raise ValueError(
            f"{purpose} needs probabilities, and this model has none.\n"
            "Fit it again with a --model that has them, such as multinomial-logistic or lightgbm."
        )
