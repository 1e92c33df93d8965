"""The validated training data of a convex model."""

from dataclasses import dataclass
from typing import NamedTuple

from minrisk.kernels.settings import KernelSettings
from minrisk.linalg.features import Features
from minrisk.runtime.arrays import Array, MatrixLike
from minrisk.solvers.blocks import Blocks
from minrisk.targets.target import Target


class FeatureSettings(NamedTuple):
    """The parameters that determine the features."""

    kernel: KernelSettings
    standardize: bool | str
    free_shift: bool  # whether an unpenalized intercept absorbs any shift of the columns
    seed: int
    n_jobs: int | None


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The target and the features. Fits that differ only in alpha, basis or loss can share them."""

    target: Target
    features: Features
    blocks: Blocks  # labeled by `target.codes`
    feature_count: int  # of X
    feature_names: Array | None
    is_linear: bool
    sample_cost: MatrixLike | None = None  # as given
