"""The datasets of the folds at each stage of successive halving."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minrisk.learners.base import Dataset
from minrisk.learners.sampling import subsample_strata
from minrisk.runtime.arrays import IndexArray, MatrixLike
from minrisk.tuning.folds import Fold


class FoldDataset(NamedTuple):
    """The indices of a fold's training samples at one stage, and its dataset."""

    train: IndexArray
    data: Dataset


@dataclass(frozen=True, eq=False)
class FoldData:
    """Divides `data`, whose samples have the classes `ranks`. All the families share its datasets.

    Stage i trains on `stage_fractions[i]` of each fold's training samples, which include those of the stages
    before it. Every stage has the same validation samples, so their losses are comparable.
    """

    data: Dataset
    ranks: IndexArray
    folds: Sequence[Fold]
    stage_fractions: Sequence[float]
    seed: int
    _datasets: dict[int, list[FoldDataset]] = field(default_factory=dict)

    def load_stage(self, stage: int) -> list[FoldDataset]:
        """Return the dataset of each fold."""
        if stage not in self._datasets:
            self._datasets[stage] = [
                self._build_dataset(fold.train, self.stage_fractions[stage], validation)
                for fold, validation in zip(self.folds, self._validation_matrices, strict=True)
            ]
        return self._datasets[stage]

    @cached_property
    def _validation_matrices(self) -> list[MatrixLike]:
        return [self.data.select_rows(fold.test).X for fold in self.folds]

    def _build_dataset(self, train: IndexArray, fraction: float, validation: MatrixLike) -> FoldDataset:
        if fraction < 1:
            train = train[subsample_strata(self.ranks[train], fraction, np.random.default_rng(self.seed))]
        return FoldDataset(train, replace(self.data.select_rows(train), X_validation=validation))
