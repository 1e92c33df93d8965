"""Loading of a model file, and opening of the tables that the model is applied to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sklearn.base import BaseEstimator

import minrisk
from minrisk.auto.classifier import AutoClassifier
from minrisk.cli.errors import validate_model_exists
from minrisk.cli.model_input import EncoderInput, FrameInput, ModelInput
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.estimators.steps import get_target_name, is_formula_model, list_steps
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.tables.options import FileOptions


@dataclass(frozen=True)
class SavedModel:
    """The model in a file. `classifier` is the one that decides, inside any search or pipeline."""

    path: Path
    estimator: BaseEstimator
    classifier: CostClassifier

    @property
    def target_name(self) -> str | None:
        """The name of the training labels, if the model stores it."""
        return get_target_name(self.estimator)

    @property
    def is_ordered(self) -> bool:
        """Whether the labels lie on a scale."""
        return self.classifier.has_ordered_levels


def load_model(path: Path) -> SavedModel:
    """Return the model in a file, which must end in a classifier."""
    validate_model_exists(path)
    estimator = minrisk.load(path)
    try:
        return SavedModel(path, estimator, unwrap_estimator(estimator)[0])
    except TypeError:
        raise ValueError(
            f"{path} holds a {type(estimator).__name__} without a fitted classifier, so it cannot predict."
        ) from None


def open_model_input(
    model: SavedModel, path: Path, options: FileOptions, other_names: Sequence[str] = ()
) -> ModelInput:
    """Open the table at `path`, whose header has the model's columns and `other_names`."""
    first_step = list_steps(model.estimator)[0]
    reader = first_step.encoder_ if isinstance(first_step, AutoClassifier) else first_step
    if is_formula_model(reader):
        from minrisk.cli.formula_table import FormulaInput  # formulaic is slow to import.

        return FormulaInput.open(reader, model.classifier.policy.costs.columns, path, options, other_names)
    if "feature_names_in_" not in vars(reader):
        raise ValueError(
            f"The model in {model.path} was fitted without column names, so it cannot read a table. "
            "Fit it on a data frame, or use minrisk.load in Python."
        )
    if isinstance(reader, TableEncoder):
        return EncoderInput.open(model.estimator, reader, path, options, other_names)
    return FrameInput.open(model.estimator, path, options, other_names)
