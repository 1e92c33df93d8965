from .assessment import Assessment, Segment, assess
from .drift import DriftReport, measure_drift
from .page import write_report
from .rates import ClassRates, ConstraintCheck
from .sampling import Estimate
from .training_overlap import TrainingOverlap

__all__ = [
    "Assessment",
    "ClassRates",
    "ConstraintCheck",
    "DriftReport",
    "Estimate",
    "Segment",
    "TrainingOverlap",
    "assess",
    "measure_drift",
    "write_report",
]
