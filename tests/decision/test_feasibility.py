import pytest

from minrisk.decision.constraints import ConstraintSettings, InfeasibleConstraintsError, build_constraints
from minrisk.decision.feasibility import validate_feasibility
from minrisk.targets.target import read_target


@pytest.mark.parametrize(("priors", "proportion"), [(None, 0.2), ({"a": 0.3, "b": 0.2, "c": 0.5}, 0.5)])
def test_smallest_feasible_rate_is_the_recall_times_the_class_proportion(priors, proportion):
    target = read_target(
        list("aaaaabbbcc"), None, order=None, positions="auto", cost="zero_one", priors=priors
    )

    def validate_rate(rate):
        settings = ConstraintSettings({"c": rate}, {"c": 0.9, "a": 0.9})
        validate_feasibility(build_constraints(settings, target.cost_table, target.levels, False), target)

    validate_rate(0.9 * proportion + 0.001)
    with pytest.raises(InfeasibleConstraintsError, match="even for a model that makes no mistakes"):
        validate_rate(0.9 * proportion - 0.001)
