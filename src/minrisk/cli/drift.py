"""`minrisk drift`."""

import json

import numpy as np
import pandas as pd

from minrisk.cli.model_input import ModelInput
from minrisk.cli.options import DriftOptions
from minrisk.cli.saved_model import load_model, open_model_input
from minrisk.cli.terminal import print_diagnostic, print_result, print_table
from minrisk.report.drift import DriftReport, MissingProfileError, measure_drift
from minrisk.tables.row_batch import RowBatch, format_row_count
from minrisk.tables.sampling import MAX_SAMPLE_CELLS, MAX_SAMPLE_ROWS, MIN_SAMPLE_ROWS

MAX_SHOWN_COLUMNS = 20


def run_command(options: DriftOptions) -> None:
    """Print the columns and prediction rates that have moved since training, and the estimated priors."""
    model = load_model(options.model)
    table = open_model_input(model, options.data, options.file)
    rows, row_count = _sample_rows(table)
    parsed = table.parse_features(rows)
    features, _ = table.select_usable_rows(parsed, rows)
    if not len(features):
        raise ValueError(f"{table.file.source} has no row that the model can predict.")
    for note in table.file.notes:
        print_diagnostic(note)
    if len(rows) < row_count:
        print_diagnostic(f"Drew a random sample from {format_row_count(row_count)}.")
    if len(features) < len(rows):
        skipped = format_row_count(len(rows) - len(features))
        print_diagnostic(f"Warning: skipped {skipped} with a missing cell or a category unseen in training.")
    try:
        report = measure_drift(model.estimator, features)
    except MissingProfileError:
        raise ValueError(
            f"{options.model} has no profile of its training columns. Fit it again with `minrisk fit`."
        ) from None
    if options.json:
        print_result(json.dumps(_collect_figures(report), indent=2))
    else:
        _print_report(report)


def _sample_rows(table: ModelInput) -> tuple[RowBatch, int]:
    """Return a uniform sample of bounded size from one pass over the file, and the number of its rows."""
    max_count = min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_CELLS // len(table.file.header), MIN_SAMPLE_ROWS))
    random = np.random.default_rng(0)
    batches = []
    probability = 1.0
    row_count = 0
    for batch in table.file.iter_batches():
        row_count += len(batch)
        batches.append(batch.filter(random.random(len(batch)) < probability))
        while sum(map(len, batches)) > max_count:
            batches = [each.filter(random.random(len(each)) < 0.5) for each in batches]
            probability /= 2
    return table.file.concatenate(batches), row_count


def _collect_figures(report: DriftReport) -> dict[str, object]:
    return {
        "rows": report.row_count,
        "has_drifted": report.has_drifted,
        "columns": _convert_to_records(report.columns),
        "predictions": _convert_to_records(report.predictions),
        "priors": None if report.priors is None else _convert_to_records(report.priors),
        "notes": report.notes,
    }


def _convert_to_records(table: pd.DataFrame) -> list[dict[str, object]]:
    cells = table.reset_index().astype(object)
    return cells.where(cells.notna(), None).to_dict("records")


def _print_report(report: DriftReport) -> None:
    drifted = report.columns[report.columns["has_drifted"]]
    verdict = "Drift" if report.has_drifted else "No drift beyond chance"
    print_result(
        f"{verdict} in {format_row_count(report.row_count)}: "
        f"{len(drifted):,} of {len(report.columns):,} columns moved."
    )
    if len(drifted):
        rows = [
            (
                row.Index,
                row.event,
                _format_rate(row.training_rate),
                _format_rate(row.rate),
                f"{row.p_value:.1g}",
            )
            for row in drifted[:MAX_SHOWN_COLUMNS].itertuples()
        ]
        print_result()
        print_table([("column", "rows that are", "training", "now", "p"), *rows], right_aligned=[2, 3, 4])
    if len(drifted) > MAX_SHOWN_COLUMNS:
        print_result(f"  and {len(drifted) - MAX_SHOWN_COLUMNS:,} more, which --json lists")
    rates = [
        (str(row.Index), _format_rate(row.training_rate), _format_rate(row.rate), "moved" * row.has_drifted)
        for row in report.predictions.itertuples()
    ]
    print_result()
    print_table([("prediction", "training", "now", ""), *rates], right_aligned=[1, 2])
    if report.priors is not None:
        priors = [(str(label), *map(_format_rate, row)) for label, *row in report.priors.itertuples()]
        print_result("\nClass priors, if nothing but they have changed:")
        print_table([("label", "training", "estimated"), *priors], right_aligned=[1, 2])
    for note in report.notes:
        print_result(f"\n{note}")


def _format_rate(rate: float) -> str:
    return "unknown" if np.isnan(rate) else f"{rate:.1%}"
