"""What `minrisk show` prints about a model. `save` stores it, so that `show` need not load the model."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator

from minrisk.auto.classifier import AutoClassifier
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.estimators.steps import get_target_name, is_formula_model, list_steps
from minrisk.modelfile.decision_summary import describe_decisions
from minrisk.modelfile.scorecard import describe_scorecard
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.text_blocks import Block, TextTable, format_number

MAX_SHOWN_COLUMNS = 40


def summarize_model(estimator: BaseEstimator) -> Iterator[Block]:
    """Yield the labels, the decision policy, the columns, any scorecard, and how the model was selected."""
    steps = list_steps(estimator)
    try:
        classifier = unwrap_estimator(estimator)[0]
    except TypeError:  # It only transforms, or is a search that was not refitted.
        yield TextTable([("model", type(estimator).__name__)])
        yield from _describe_columns(steps[0])
        return
    yield _describe_labels(estimator, classifier)
    yield from describe_decisions(classifier)
    last_step = steps[-1]
    if isinstance(last_step, AutoClassifier):
        steps[-1:] = [last_step.encoder_, *list_steps(last_step.model_)]
    if is_formula_model(last_step):  # A formula model has its own table of coefficients.
        return
    yield from _describe_columns(steps[0])
    yield from describe_scorecard(steps)
    if "best_params_" in vars(estimator):
        settings = (f"{name}={value}" for name, value in estimator.best_params_.items())
        yield f"\nCross-validation selected {', '.join(settings)}."
    if isinstance(last_step, AutoClassifier):
        yield ""
        yield from describe_leaderboard(last_step)
        if last_step.notes_:
            yield "\n" + "\n".join(last_step.notes_)
    elif (status := describe_fit_status(last_step)) is not None:
        yield f"\n{status}"


def describe_leaderboard(model: AutoClassifier) -> Iterator[Block]:
    """Yield the cross-validated cost of each candidate, and the status of the final fit."""
    rows = [
        ("*" if row.chosen else "", row.model, row.cost, row.standard_error, row.settings)
        for row in model.leaderboard_.itertuples()
    ]
    yield "Cross-validated cost (* is the model chosen):"
    yield TextTable([("", "model", "cost", "±", "settings"), *rows], [2, 3])
    if "reason" in model.leaderboard_:  # Version 1 files lack it.
        chosen = model.leaderboard_[model.leaderboard_["chosen"]].iloc[0]
        yield f"Chose {chosen['model']}: {chosen['reason']}."
    if (status := describe_fit_status(model)) is not None:
        yield f"\n{status}"


def describe_fit_status(model: BaseEstimator) -> str | None:
    """Return a sentence on the solver's status and gap, or None for trees and ensembles."""
    fitted = vars(model.model_ if isinstance(model, AutoClassifier) else model)
    result = fitted.get("result_")
    if result is None:
        return None
    status = (
        "is optimal" if result.status in ("optimal", "approximate") else f"stopped early ({result.status})"
    )
    gap = f"{'a proven' if result.certified else 'an estimated'} gap of {result.gap:.1e}"
    if result.features == "exact":
        return f"The fit {status}, with {gap}."
    exact_gap = "was not computed" if result.exact_gap is None else f"is at most {result.exact_gap:.1e}"
    return (
        f"The features are approximate: the kernel has rank {fitted.get('rank_')}. On those features the fit "
        f"{status}, with {gap}. Its gap on the exact kernel {exact_gap}."
    )


def _describe_labels(estimator: BaseEstimator, classifier: CostClassifier) -> TextTable:
    separator = " < " if classifier.has_ordered_levels else ", "
    class_names = [type(step).__name__ for step in [*list_steps(estimator), classifier]]
    rows = [
        ("model", ", ".join(dict.fromkeys(class_names))),
        ("target", get_target_name(estimator) or "unnamed"),
        ("labels", separator.join(map(str, classifier.order_.tolist()))),
    ]
    if classifier.priors is not None:
        priors = (f"{label}={format_number(prior)}" for label, prior in classifier.priors.items())
        rows.append(("priors", ", ".join(priors)))
    return TextTable(rows)


def _describe_columns(first_step: BaseEstimator) -> Iterator[Block]:
    columns: list[tuple[str, ...]] = [(name,) for name in vars(first_step).get("feature_names_in_", [])]
    if isinstance(first_step, TableEncoder):
        columns = list(first_step.schema_.describe())
    if columns:
        yield "\nColumns:"
        yield TextTable(columns[:MAX_SHOWN_COLUMNS])
    if len(columns) > MAX_SHOWN_COLUMNS:
        yield f"  and {len(columns) - MAX_SHOWN_COLUMNS:,} more"
