from . import bases, conversion, costs, export, features, inference, metrics, plot, report
from .auto.classifier import AutoClassifier
from .estimators.basis import BasisClassifier
from .estimators.crammer_singer import CrammerSinger
from .estimators.cumulative_link_model import CumulativeLinkModel
from .estimators.formulations.training_cost import ConstantBaselineWarning
from .estimators.margin import MarginClassifier
from .estimators.minimum_cost import MinimumCost
from .estimators.mord import MORD
from .estimators.msvm import MSVM
from .estimators.multinomial_logistic import MultinomialLogistic
from .estimators.multinomial_model import MultinomialModel
from .estimators.ordinal_logistic import OrdinalLogistic
from .estimators.piecewise_mord import PiecewiseMORD
from .estimators.rounded_regression import RoundedRegression
from .estimators.svor import SVOR
from .modelfile import load, save
from .tuning.search import PathSearchCV

__version__: str
__all__ = [
    "MORD",
    "MSVM",
    "SVOR",
    "AutoClassifier",
    "BasisClassifier",
    "ConstantBaselineWarning",
    "CrammerSinger",
    "CumulativeLinkModel",
    "MarginClassifier",
    "MinimumCost",
    "MultinomialLogistic",
    "MultinomialModel",
    "OrdinalLogistic",
    "PathSearchCV",
    "PiecewiseMORD",
    "RoundedRegression",
    "bases",
    "conversion",
    "costs",
    "export",
    "features",
    "inference",
    "load",
    "metrics",
    "plot",
    "report",
    "save",
]
