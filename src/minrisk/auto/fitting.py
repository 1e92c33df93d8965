"""The steps of `AutoClassifier.fit`: encode the table, search the families, and assemble a model."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sklearn.utils import check_random_state

from minrisk.auto.constraints import build_validation_set, validate_constraints
from minrisk.auto.ensemble_weights import EnsembleTrial, Trial, build_ensemble_trial, get_ratio_offset
from minrisk.auto.explanation import compute_baseline
from minrisk.auto.family_search import SearchTask, search_families
from minrisk.auto.final_model import ModelAssembler
from minrisk.auto.fold_plan import FoldPlan, plan_folds
from minrisk.auto.parameters import AutoParameters
from minrisk.auto.problem import Problem, read_problem, read_time_limit
from minrisk.auto.scheduler import FamilySearch
from minrisk.auto.selection import build_leaderboard, describe_selection, evaluate_constant, select_best_trial
from minrisk.decision.validation_set import ValidationSet
from minrisk.estimators.base import (
    CostClassifier,
    fit_constrained_attributes,
    get_level_attributes,
    replace_fitted_attributes,
)
from minrisk.learners.base import Dataset
from minrisk.learners.monotone import zero_features
from minrisk.preprocessing.raw_table import TableLike
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.arrays import FittedAttributes, Matrix, VectorLike
from minrisk.runtime.context import FitContext
from minrisk.runtime.progress import open_progress_bar
from minrisk.runtime.threads import serial_blas
from minrisk.targets.training_sketch import sketch_matrix
from minrisk.tuning.cross_validation import CrossValidator


@dataclass(frozen=True, eq=False)
class FitOutcome:
    """The result of a search. Only `attributes` is stored in the estimator."""

    attributes: FittedAttributes
    problem: Problem
    trial: Trial  # the selected one, with its out-of-fold probabilities if it has any
    notes: list[str]


def fit_best_model(
    parameters: AutoParameters,
    X: TableLike,
    y: VectorLike,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
    *,
    is_sample: bool = False,
) -> FitOutcome:
    """Search the families, and return the selected model.

    With `is_sample`, the model will be refitted out of core, so the default families are the linear ones and
    no ensemble is built.
    """
    time_limit = read_time_limit(parameters.time_limit)
    deadline = time.monotonic() + time_limit
    seed = (
        0 if parameters.random_state is None else check_random_state(parameters.random_state).randint(2**30)
    )
    shows_progress = sys.stderr.isatty() if parameters.verbose == "auto" else bool(parameters.verbose)
    has_constraints = parameters.constraint_settings.needs_validation_set

    with open_progress_bar(shows_progress) as progress:
        context = FitContext(deadline, progress, parameters.n_jobs, int(seed))
        progress(0, "encoding")
        problem = read_problem(parameters, X, y, sample_weight, groups, is_sample=is_sample)
        target = problem.target
        features = problem.encoder.encode(problem.table)
        data = _build_dataset(problem, features)
        features_per_sample = features.size / len(target.ranks)
        plan = plan_folds(target, problem.holdout, time_limit, context.seed, features_per_sample)
        validator = CrossValidator(
            target, problem.is_ordered, plan.folds, problem.holdout.groups, problem.cost_values
        )
        if has_constraints:
            validate_constraints(parameters.constraint_settings, problem, validator)

        task = SearchTask(parameters, problem, data, plan, validator, time_limit)
        searches = search_families(task, context)
        trials = _get_best_trials(searches)
        ensemble = None if is_sample else _pool_trials(task, searches)
        if ensemble:  # It replaces the row of its family, if it has only one.
            trials = [*(trial for trial in trials if trial.family != ensemble.family), ensemble]
        selected, reason = select_best_trial(validator, trials, ensemble)

        progress(1, f"fitting {selected.family}")
        assembler = ModelAssembler(task, context)
        model = assembler.build_classifier(selected)

    encoder = problem.encoder
    constant = evaluate_constant(validator)
    notes = problem.notes + _describe_search(searches, plan, time_limit)
    notes += [] if is_sample else _describe_training_rows(searches, assembler, len(target.ranks))
    notes += describe_selection(validator, trials, constant, selected)
    seconds_by_family = {search.name: search.elapsed_seconds for search in searches}
    attributes = get_level_attributes(target) | describe_model(encoder, model)
    attributes |= {
        "baseline_": compute_baseline(encoder, problem.table, target.sample_weight),
        "family_": selected.family,
        "leaderboard_": build_leaderboard(validator, trials, constant, selected, reason, seconds_by_family),
        "notes_": notes,
        "ordered_": problem.is_ordered,
        "target_name_": _get_target_name(y),
        "training_sketch_": sketch_matrix(problem.table.values.T, target.ranks),
    }
    if has_constraints:
        assert selected.evaluation.probabilities is not None
        attributes["validation_set_"] = build_validation_set(
            problem, validator, selected.evaluation.probabilities
        )
    return FitOutcome(attributes, problem, selected, notes)


def store_fitted_attributes(estimator: AutoParameters, attributes: FittedAttributes) -> None:
    """Fit any constraints and prediction sets, and replace the fitted state of `estimator`."""
    if isinstance(validation := attributes.get("validation_set_"), ValidationSet):
        attributes = fit_constrained_attributes(estimator, attributes, validation)
    replace_fitted_attributes(estimator, attributes)


def describe_model(encoder: TableEncoder, model: CostClassifier) -> FittedAttributes:
    """Return the fitted attributes of an `AutoClassifier` that come from its encoder and its model."""
    attributes: FittedAttributes = {"encoder_": encoder, "model_": model}
    for source, names in [
        (vars(encoder), ("n_features_in_", "feature_names_in_")),
        (vars(model), ("class_shares_", "priors_")),
    ]:
        attributes |= {name: source[name] for name in names if name in source}
    return attributes


def _build_dataset(problem: Problem, features: Matrix) -> Dataset:
    """Return all the rows under one scaling, which reads no label, so that fold models can be pooled."""
    target = problem.target
    data = Dataset(
        features,
        target.levels.order[target.ranks],
        target.sample_weight,
        groups=problem.holdout.groups,
        times=problem.holdout.times,
    )
    return zero_features(data, problem.monotone.excluded)


def _get_best_trials(searches: Sequence[FamilySearch]) -> list[Trial]:
    """Return the best trial of each family. If there is none, raise the first family's error."""
    trials: list[Trial] = [search.trials[0] for search in searches if search.trials]
    if not trials:
        raise next(search.error for search in searches if search.error)
    return trials


def _pool_trials(task: SearchTask, searches: Sequence[FamilySearch]) -> EnsembleTrial | None:
    """Return the ensemble of the families' trials. A single family that is not bagged gives one model."""
    if len(searches) == 1 and not searches[0].is_bagged:
        return None
    trials = [trial for search in searches for trial in search.trials]
    with serial_blas:
        return build_ensemble_trial(task.validator, trials, get_ratio_offset(task.problem))


def _describe_search(searches: Sequence[FamilySearch], plan: FoldPlan, time_limit: float) -> list[str]:
    notes = [f"Left out {each.name}: {each.error}" for each in searches if each.error and not each.trials]
    if len(plan.folds) == 1:
        train, test = plan.folds[0]
        sizes = f"up to {len(train):,} rows, and validated them on {len(test):,} others"
        notes.append(f"Fitted the candidates to {sizes}.")
    if skipped := [each.name for each in searches if each.is_timed_out and not each.trials]:
        notes.append(f"The limit of {time_limit:g} s left no time for {', '.join(skipped)}.")
    if interrupted := [each.name for each in searches if each.is_timed_out and each.trials]:
        notes.append(f"The limit of {time_limit:g} s cut short the tuning of {', '.join(interrupted)}.")
    return notes


def _describe_training_rows(
    searches: Sequence[FamilySearch], assembler: ModelAssembler, row_count: int
) -> list[str]:
    notes = []
    limits = [
        f"{search.name} to {round(fraction * row_count):,}"
        for search in searches
        if search.trials and (fraction := search.trials[0].learner.compute_sampling_fraction(row_count)) < 1
    ]
    if limits:
        notes.append(f"Limited the training rows of {', '.join(limits)}, to bound the memory.")
    if counts := [f"{family} ({count:,})" for family, count in assembler.partial_row_counts.items()]:
        notes.append(f"The time limit allowed fewer than all {row_count:,} rows for {', '.join(counts)}.")
    return notes


def _get_target_name(y: VectorLike) -> str | None:
    name = getattr(y, "name", None)  # Series of every library have this attribute.
    return name if isinstance(name, str) and name else None
