"""Configures the learner of a family for one problem."""

import pandas as pd

from minrisk.auto.parameters import AutoParameters
from minrisk.auto.portfolio import PORTFOLIO, FamilySpec
from minrisk.auto.problem import Problem
from minrisk.learners.base import Learner
from minrisk.learners.convex import ConvexLearner
from minrisk.learners.feature_layout import FeatureLayout
from minrisk.learners.feature_stack import FeatureStack, list_encoded_categories
from minrisk.learners.lightgbm import count_outputs
from minrisk.learners.monotone import MonotoneLinearLearner
from minrisk.learners.search_space import Axis
from minrisk.learners.stacked import StackCache, StackedLearner
from minrisk.learners.text_stack import TextStack


def build_learner(
    family: str,
    parameters: AutoParameters,
    problem: Problem,
    seed: int,
    stack_cache: StackCache,
) -> Learner:
    """Return the learner of `family`. Learners with the same `stack_cache` share their work on a dataset."""
    spec = PORTFOLIO[family]
    target = problem.target
    layout = FeatureLayout.from_encoder(problem.encoder)
    shared_parameters: dict[str, object] = {
        "order": target.levels.order,
        "ordered": problem.is_ordered,
        "positions": parameters.positions,
        "cost": "zero_one",
        "standardize": False,  # The encoder has scaled the numbers, and rare categories must stay small.
        "layout": layout,
        "random_state": seed,
        "monotonic_cst": problem.monotone.signs or None,
    }
    if spec.has_kernel:
        shared_parameters["rank"] = spec.select_rank(len(target.ranks))
    # The cost and the priors of a probabilistic model enter only its decision policy.
    if not spec.capabilities.has_probabilities:
        table = target.cost_table
        cost = (
            target.cost
            if table.predicts_classes
            else pd.DataFrame(target.cost, target.levels.order, table.actions)
        )
        shared_parameters |= {"cost": cost, "priors": parameters.priors}
    if problem.is_ordered and len(target.levels) > 2:
        shared_parameters |= spec.ordinal_parameters
    learner = spec.build_learner(shared_parameters)
    if isinstance(learner, ConvexLearner):
        signs = problem.monotone.signs
        return MonotoneLinearLearner(learner.estimator, signs=signs) if signs else learner
    return _stack_learner(learner, spec, problem, layout, stack_cache)


def _stack_learner(
    learner: Learner, spec: FamilySpec, problem: Problem, layout: FeatureLayout, cache: StackCache
) -> Learner:
    """Return `learner` behind the derived features that suit it, and behind the scores of any text."""
    levels = problem.target.levels
    common = {
        "order": levels.order,
        "ordered": problem.is_ordered,
        "random_state": learner.estimator.random_state,
    }
    is_sparse = problem.encoder.columns_[0].kind == "sparse"
    if spec.features and not (is_sparse or problem.monotone.signs):
        stack = FeatureStack(model=learner.estimator, features=spec.features, layout=layout, **common)
        axes = _list_feature_axes(stack, count_outputs(learner.estimator.loss, len(levels)))
        learner = StackedLearner(stack, final=learner, cache=cache, axes=axes)
    if (text_start := problem.encoder.text_start_) is not None:
        text_stack = TextStack(model=learner.estimator, text_start=text_start, **common)
        learner = StackedLearner(text_stack, final=learner, cache=cache)
    return learner


def _list_feature_axes(stack: FeatureStack, output_count: int) -> tuple[Axis, ...]:
    """Return the alternatives to the features of `stack`. Each is first in its axis, so it is tried early."""
    if stack.features == "interactions":
        return ()
    axes = []
    if stack.layout is not None and list_encoded_categories(stack.layout):
        axes.append(Axis("subset_splits", (True, False), range(1, 2)))
    if output_count == 1:
        alternative = "categories" if stack.features == "residual" else "residual"
        axes.append(Axis("features", (alternative, stack.features), range(1, 2)))
    return tuple(axes)
