"""The names of the model families. This module imports no NumPy, so that `minrisk --help` can list them."""

from enum import StrEnum


class Family(StrEnum):
    """A value of `AutoClassifier(models=...)` and of `minrisk fit --model`."""

    ORDINAL_LOGISTIC = "ordinal-logistic"
    MULTINOMIAL_LOGISTIC = "multinomial-logistic"
    ORDINAL_LIGHTGBM = "ordinal-lightgbm"
    GAUSSIAN_PROCESS = "gaussian-process"
    INTERACTION_LIGHTGBM = "interaction-lightgbm"
    LIGHTGBM = "lightgbm"
    FOREST = "forest"
    KERNEL_ORDINAL_LOGISTIC = "kernel-ordinal-logistic"
    KERNEL_MULTINOMIAL_LOGISTIC = "kernel-multinomial-logistic"
    PIECEWISE_LOGISTIC = "piecewise-logistic"
    SVOR = "svor"
    MORD = "mord"
    PIECEWISE_MORD = "piecewise-mord"
    MARGIN = "margin"
    CRAMMER_SINGER = "crammer-singer"
    KERNEL_SVOR = "kernel-svor"
    MSVM = "msvm"
    KERNEL_CRAMMER_SINGER = "kernel-crammer-singer"
    KERNEL_MORD = "kernel-mord"
    ROUNDED_REGRESSION = "rounded-regression"


FAMILY_NAMES = tuple(family.value for family in Family)
