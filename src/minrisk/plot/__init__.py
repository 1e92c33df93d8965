"""Plots of models and their errors, with the interface of scikit-learn's displays.

Create a display with `from_estimator` or `from_predictions`. It stores the plotted values, so that `plot`
can draw them again, and the Matplotlib objects `ax_` and `figure_`.
"""

from minrisk.plot.calibration import CalibrationDisplay
from minrisk.plot.confusion import ConfusionCostDisplay
from minrisk.plot.constraint import ConstraintCostDisplay
from minrisk.plot.errors import ErrorLevelsDisplay
from minrisk.plot.gap import GapDisplay
from minrisk.plot.regions import DecisionRegionsDisplay
from minrisk.plot.thresholds import ThresholdsDisplay
from minrisk.plot.tuning_path import TuningPathDisplay

__all__ = [
    "CalibrationDisplay",
    "ConfusionCostDisplay",
    "ConstraintCostDisplay",
    "DecisionRegionsDisplay",
    "ErrorLevelsDisplay",
    "GapDisplay",
    "ThresholdsDisplay",
    "TuningPathDisplay",
]
