"""`minrisk predict --reasons`: the columns that contribute most to each row's action."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from minrisk.auto.classifier import AutoClassifier
from minrisk.cli.options import PredictOptions
from minrisk.cli.saved_model import SavedModel
from minrisk.preprocessing.parsing import Column
from minrisk.preprocessing.raw_table import RawTable


@dataclass(frozen=True)
class ReasonColumns:
    """The name and the contribution of each of a row's first `count` reasons."""

    model: AutoClassifier
    count: int

    @classmethod
    def from_options(cls, model: SavedModel, options: PredictOptions) -> Self | None:
        """Validate --reasons, and return None if it is not given."""
        if options.reasons is None:
            return None
        if options.reasons < 1:
            raise ValueError(f"--reasons must be 1 or more, not {options.reasons}.")
        if options.max_count:
            raise ValueError(
                "--reasons explains a row's action by that row alone, but under --max-count it depends on "
                "the other rows.\nDrop one option, or fit with --max-rate."
            )
        if not isinstance(model.estimator, AutoClassifier):
            raise ValueError(
                f"--reasons needs a model from the search of `minrisk fit`, but {model.path} holds a "
                f"{type(model.estimator).__name__}."
            )
        return cls(model.estimator, min(options.reasons, len(model.estimator.encoder_.columns_)))

    @property
    def names(self) -> list[str]:
        numbers = range(1, self.count + 1)
        return [f"{prefix}_{number}" for number in numbers for prefix in ("reason", "contribution")]

    def compute_columns(self, table: RawTable) -> list[Column]:
        """Return the columns `names` for one batch."""
        explanation = self.model.explain(table, top_k=self.count)
        reasons = explanation["column"].to_numpy().reshape(-1, self.count)
        contributions = explanation["contribution"].to_numpy(np.float32).reshape(-1, self.count)
        columns = []
        for index in range(self.count):
            columns += [pa.array(reasons[:, index], pa.string()), pa.array(contributions[:, index])]
        return columns
