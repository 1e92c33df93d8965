"""The steps that give an unpenalized likelihood fit its estimates and covariances."""

from minrisk.estimators.formulations.base import LabelSettings
from minrisk.estimators.training import TrainingData
from minrisk.inference.covariance import MAX_PARAMETERS
from minrisk.inference.estimates import Estimates, ParameterLayout, compute_estimates
from minrisk.inference.weights import describe_observations, validate_frequencies
from minrisk.linalg.features import LinearFeatures
from minrisk.losses.smooth import SmoothLoss
from minrisk.runtime.arrays import FittedAttributes
from minrisk.runtime.messages import format_values, validate_choice
from minrisk.solvers.problem import Parameters, Problem, Solution, SolverStatus
from minrisk.targets.target import Target


def validate_weight_type(labels: LabelSettings, target: Target) -> Target:
    """Return `target`, or raise if `weight_type` is invalid or contradicts its weights."""
    if labels.weight_type is not None:
        validate_choice("weight_type", labels.weight_type, ["frequency", "sampling"], "None, ")
    if labels.weight_type == "frequency":
        validate_frequencies(target.sample_weight, 'weight_type="frequency"', 'weight_type="sampling"')
    return target


def estimate_parameters(
    training: TrainingData,
    problem: Problem[SmoothLoss],
    solution: Solution[object],
    layout: ParameterLayout,
    weight_type: str | None,
) -> tuple[Parameters, Estimates | None]:
    """Return the solution's point with zero weight on aliased columns, and its estimates where they exist."""
    features = training.features
    if (
        not isinstance(features, LinearFeatures)
        or solution.point.weights.size + len(layout.constant_names) > MAX_PARAMETERS
        or solution.result.status not in (SolverStatus.OPTIMAL, SolverStatus.SEPARABLE)
    ):
        return solution.point, None
    names = training.feature_names
    columns = [f"x{index}" for index in range(training.feature_count)] if names is None else names.tolist()
    observations = describe_observations(
        problem.blocks, float(training.target.sample_weight.sum()), weight_type
    )
    return compute_estimates(problem, solution, layout, features.scaling, observations, columns)


def export_estimates(estimates: Estimates | None) -> FittedAttributes:
    if estimates is None:
        return {}
    return {
        "estimates_": estimates,
        "log_likelihood_": estimates.log_likelihood,
        "aic_": estimates.aic,
        "bic_": estimates.bic,
    }


def describe_separation(estimates: Estimates | None) -> str:
    """Return a sentence that names the columns with no finite estimate, if there are any."""
    if estimates is not None and (columns := estimates.get_separated_columns()):
        return f" These have no finite estimate: {format_values(columns)}."
    return ""
