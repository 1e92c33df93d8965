"""The text and JSON output of `minrisk evaluate`."""

import numpy as np

from minrisk.cli.terminal import print_result, print_table
from minrisk.report import Assessment, ClassRates, ConstraintCheck, Estimate, Segment, TrainingOverlap
from minrisk.report.formatting import format_limit
from minrisk.runtime.text_blocks import MAX_MATRIX_LEVELS, format_number
from minrisk.tables.row_batch import format_row_count
from minrisk.targets.cost_matrix import build_cost_matrix

_VERDICTS = {
    "better": "the model costs less",
    "worse": "the model costs more",
    "inconclusive": "no clear difference",
    None: "",
}
_STATUSES = {"held": "held", "within_error": "within sampling error", "violated": "VIOLATED", None: ""}


def collect_figures(assessment: Assessment) -> dict[str, object]:
    """Return the figures as JSON values."""
    overlap = assessment.training_overlap
    figures: dict[str, object] = {
        "mean_cost": assessment.cost.value,
        "standard_error": assessment.cost.error,
        "interval": [assessment.cost.low, assessment.cost.high],
        "constant_answer": assessment.constant,
        "constant_cost": assessment.constant_cost.value,
        "saving": _encode(assessment.saving),
        "verdict": assessment.verdict,
        "training_rows": _encode(overlap),
        "accuracy": assessment.accuracy,
        "under_grading": assessment.under_grading,
        "over_grading": assessment.over_grading,
        "under_priors": assessment.evaluation_set.under_priors,
        "labels": assessment.evaluation_set.levels.order.tolist(),
        "actions": assessment.actions,
        "action_rates": list(assessment.action_rates.values()),
        "confusion": assessment.joint_distribution.tolist(),
        "classes": _encode(assessment.class_rates),
        "constraints": _encode(assessment.constraints),
        "segments": _encode(assessment.segments),
        "rows": assessment.row_count,
        "groups": assessment.group_count,
    }
    if (absolute_error := _compute_mean_absolute_error(assessment)) is not None:
        figures["mean_absolute_error"] = absolute_error
    if assessment.baseline_cost is not None:
        figures["baseline"] = {
            "cost": _encode(assessment.baseline_cost),
            "saving": _encode(assessment.baseline_saving),
            "verdict": assessment.baseline_verdict,
        }
    return figures


def print_assessment(assessment: Assessment, segment_name: str | None, unit: str | None) -> None:
    """Print the costs, and then each table that applies to the model."""
    if (overlap := assessment.training_overlap) is not None and overlap.is_detected:
        amount = "some or all" if overlap.proportion is None else f"an estimated {overlap.proportion:.0%}"
        subject = "these rows" if overlap.proportion == 1 else f"{amount} of these rows"
        print_result(f"No verdict: the model was trained on {subject}, so the figures are optimistic.\n")
    heading = f"On {format_row_count(assessment.row_count)}"
    if (group_count := assessment.group_count) is not None:
        heading += f" in {group_count:,} {'group' if group_count == 1 else 'groups'}"
    if assessment.evaluation_set.under_priors:
        heading += ", under the model's priors"
    print_result(f"{heading}, with costs in {unit}:" if unit else f"{heading}:")
    print_table(_list_summary_rows(assessment), right_aligned=[1])
    if assessment.constraints:
        _print_constraints(assessment)
    if len(assessment.evaluation_set.levels) <= MAX_MATRIX_LEVELS:
        _print_confusion(assessment)
        if assessment.accuracy is not None:
            _print_class_rates(assessment)
    if assessment.segments:
        _print_segments(assessment, segment_name)


def _encode(value: object) -> object:
    """Return `value` with a dict in place of each named tuple."""
    if isinstance(value, Estimate | ClassRates | ConstraintCheck | Segment | TrainingOverlap):
        return {name: _encode(field) for name, field in value._asdict().items()}
    return list(map(_encode, value)) if isinstance(value, list) else value


def _compute_mean_absolute_error(assessment: Assessment) -> float | None:
    evaluation_set = assessment.evaluation_set
    if not (evaluation_set.ordered and evaluation_set.cost_table.predicts_classes):
        return None
    return float(np.vdot(assessment.joint_distribution, build_cost_matrix("absolute", evaluation_set.levels)))


def _format_interval(estimate: Estimate) -> str:
    return f"{format_number(estimate.low)} to {format_number(estimate.high)}"


def _format_rate(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.1%}"


def _format_rate_estimate(estimate: Estimate | None) -> tuple[str, str]:
    if estimate is None:
        return "-", ""
    return _format_rate(estimate.value), f"{estimate.low:.1%} to {estimate.high:.1%}"


def _list_summary_rows(assessment: Assessment) -> list[tuple[str, float | str, str]]:
    def describe_saving(saving: Estimate) -> tuple[str, float, str]:
        remarks = f"95% interval {_format_interval(saving)}", _VERDICTS[assessment.get_verdict(saving)]
        return "saving over it", saving.value, ": ".join(filter(None, remarks))

    rows: list[tuple[str, float | str, str]] = [
        ("mean cost", assessment.cost.value, f"95% interval {_format_interval(assessment.cost)}"),
        ("best constant prediction", assessment.constant_cost.value, f"always {assessment.constant}"),
        describe_saving(assessment.saving),
    ]
    if (cost := assessment.baseline_cost) is not None and assessment.baseline_saving is not None:
        rows.append(("baseline", cost.value, f"95% interval {_format_interval(cost)}"))
        rows.append(describe_saving(assessment.baseline_saving))
    rates = {
        "accuracy": assessment.accuracy,
        "under-graded": assessment.under_grading,
        "over-graded": assessment.over_grading,
    }
    rows += [(name, _format_rate(rate), "") for name, rate in rates.items() if rate is not None]
    if (absolute_error := _compute_mean_absolute_error(assessment)) is not None:
        rows.append(("mean absolute error", absolute_error, ""))
    return rows


def _print_constraints(assessment: Assessment) -> None:
    rows = [("", "limit", "here", "95% interval", "")]
    for check in assessment.constraints:
        name = check.constraint if check.label is None else f"{check.constraint} {check.label}"
        achieved = _format_rate_estimate(check.achieved)
        rows.append((name, format_limit(check.limit), *achieved, _STATUSES[check.status]))
    print_result("\nConstraints:")
    print_table(rows, right_aligned=[1, 2])


def _print_confusion(assessment: Assessment) -> None:
    labels = [*map(str, assessment.evaluation_set.levels.order.tolist()), "(all)"]
    proportions = [*assessment.joint_distribution, assessment.action_rates.values()]
    rows = [
        (label, *(_format_rate(cell) if cell else "-" for cell in row))
        for label, row in zip(labels, proportions, strict=True)
    ]
    print_result("\nProportion of the rows (true label down, prediction across):")
    print_table([("", *map(str, assessment.actions)), *rows], range(1, len(assessment.actions) + 1))


def _print_class_rates(assessment: Assessment) -> None:
    grading_headings = ("", "") if assessment.under_grading is None else ("under-graded", "over-graded")
    rows = [("", "rows", "recall", "95% interval", *grading_headings)]
    for rates in assessment.class_rates:
        grading = _format_rate(rates.under_grading), _format_rate(rates.over_grading)
        rows.append(
            (str(rates.label), f"{rates.row_count:,}", *_format_rate_estimate(rates.recall), *grading)
        )
    print_result("\nBy true label:")
    print_table(rows, right_aligned=[1, 2, 4, 5])


def _print_segments(assessment: Assessment, segment_name: str | None) -> None:
    reference = "constant" if assessment.baseline_cost is None else "baseline"
    rows: list[tuple[object, ...]] = [
        ("", "rows", "mean cost", "95% interval", reference, "saving", "95% interval")
    ]
    for label, row_count, cost, reference_cost, saving in assessment.segments:
        costs = cost.value, _format_interval(cost), reference_cost, saving.value, _format_interval(saving)
        rows.append((label, f"{row_count:,}", *costs))
    print_result(f"\nBy {segment_name}:")
    print_table(rows, right_aligned=[1, 2, 4, 5])
