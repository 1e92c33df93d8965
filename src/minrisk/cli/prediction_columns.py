"""The columns that `minrisk predict` appends to a table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.cli.model_input import Features
from minrisk.cli.saved_model import SavedModel
from minrisk.decision.conformal import find_interval_ends
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.preprocessing.parsing import Column
from minrisk.runtime.arrays import Array, IndexArray

SET_SEPARATOR = "|"


class PredictionColumns:
    """The prediction, any prediction set and, with `details`, the probabilities and expected costs.

    `allocation` holds the policy's index of each usable row's action, in place of the model's predictions.
    """

    def __init__(self, model: SavedModel, details: bool, allocation: IndexArray | None = None) -> None:
        classifier = model.classifier
        costs = classifier.policy.costs
        levels = classifier.order_.tolist()
        actions = costs.actions.tolist()
        self._model = model
        self._has_details = details
        self._has_sets = classifier.constraint_settings.coverage is not None
        self._allocation = allocation
        self._class_indices = pd.Index(classifier.classes_).get_indexer(levels)
        self._action_indices = pd.Index(classifier.actions_).get_indexer(actions)
        self._levels = pa.array(levels)
        # An Arrow column cannot mix numeric classes with named actions.
        self._actions = self._levels if costs.predicts_classes else pa.array(list(map(str, actions)))
        self._action_lookup = pd.Index(costs.actions)

        fields = [("prediction", self._actions.type)]
        if self._has_sets and model.is_ordered:
            fields += [("lower", self._levels.type), ("upper", self._levels.type)]
        elif self._has_sets:
            fields.append(("prediction_set", pa.string()))
        if details:
            fields += [(f"probability_{level}", pa.float32()) for level in levels]
            fields += [(f"expected_cost_{action}", pa.float32()) for action in actions]
        self.names = [name for name, _ in fields]
        self._types = [column_type for _, column_type in fields]

    def compute_columns(self, features: Features, is_usable: Array | None) -> list[Column]:
        """Return the columns `names` for the next batch. Rows outside the mask get empty cells."""
        if is_usable is None:
            return self._predict_columns(features)
        if not is_usable.any():
            return [pa.nulls(len(is_usable), column_type) for column_type in self._types]
        indices = pa.array(is_usable.cumsum() - 1, mask=~is_usable)
        return [column.take(indices) for column in self._predict_columns(features)]

    def _predict_columns(self, features: Features) -> list[Column]:
        model, X = unwrap_estimator(self._model.estimator, features)
        if self._allocation is not None:
            action_indices, self._allocation = np.split(self._allocation, [len(features)])
            columns = [self._actions.take(action_indices)]
        elif self._actions is self._levels:
            columns = [pa.array(model.predict(X), self._levels.type)]
        else:
            columns = [self._actions.take(self._action_lookup.get_indexer(model.predict(X)))]
        if self._has_sets:
            columns += self._format_sets(model.predict_set(X)[:, self._class_indices])
        if self._has_details:
            probabilities = model.predict_proba(X).T[self._class_indices]
            expected_costs = model.predict_cost(X).T[self._action_indices]
            columns += [pa.array(values.astype(np.float32)) for values in (*probabilities, *expected_costs)]
        return columns

    def _format_sets(self, sets: Array) -> list[Column]:
        """Return the ends of each set of ordered labels, or else its labels as one text."""
        if self._model.is_ordered:
            return [self._levels.take(ranks) for ranks in find_interval_ends(sets).T]
        labels = pa.array([_quote_label(str(level)) for level in self._levels.to_pylist()])
        offsets = np.append(0, sets.sum(axis=1).cumsum())
        return [
            pc.binary_join(pa.ListArray.from_arrays(offsets, labels.take(sets.nonzero()[1])), SET_SEPARATOR)
        ]


def _quote_label(label: str) -> str:
    """Quote, as CSV does, a label that holds the separator."""
    return '"' + label.replace('"', '""') + '"' if SET_SEPARATOR in label else label
