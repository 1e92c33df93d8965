"""`minrisk predict --max-count`: the actions of a whole file under hard limits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from minrisk.cli.constraint_arguments import parse_max_counts
from minrisk.cli.cost_override import validate_has_probabilities
from minrisk.cli.model_input import ModelInput
from minrisk.cli.saved_model import SavedModel
from minrisk.cli.terminal import print_diagnostic
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.runtime.arrays import FloatArray, IndexArray
from minrisk.runtime.text_blocks import format_number
from minrisk.tables.row_batch import format_row_count


def allocate_table(model: SavedModel, table: ModelInput, max_count_texts: Sequence[str]) -> IndexArray:
    """Return the policy's index of each usable row's action, as the model's `allocate_actions` selects it.

    This is a first pass over the file, which keeps only the expected costs.
    """
    from minrisk.decision.allocation import align_capacities, allocate_actions  # Numba is slow to import.

    classifier = model.classifier
    validate_has_probabilities(classifier, "--max-count")
    cost_table = classifier.policy.costs
    actions = cost_table.actions.tolist()
    max_counts = parse_max_counts(max_count_texts, actions)
    costs = _compute_expected_costs(model, table)
    capacities = align_capacities(max_counts, cost_table, len(costs))
    if capacities.sum() < len(costs):
        raise ValueError(
            f"--max-count allows {format_row_count(capacities.sum())} in total, but {table.file.source} has "
            f"{len(costs):,}. Raise a limit, or leave one action without one."
        )
    allocation = allocate_actions(costs, capacities)

    counts = np.bincount(allocation, minlength=len(actions))
    added_cost = np.sum(costs[np.arange(len(costs)), allocation] - costs.min(axis=1))
    allocated = ", ".join(f"{count:,} {action}" for action, count in zip(actions, counts, strict=True))
    print_diagnostic(
        f"Allocated {allocated}. --max-count adds {format_number(added_cost)} to the total expected cost."
    )
    settings = classifier.constraint_settings
    if settings.min_recall:
        print_diagnostic(
            "Warning: --max-count replaces the model's constraints, so --min-recall may not hold."
        )
    elif settings.max_rate:
        print_diagnostic("--max-count replaces the model's --max-rate.")
    return allocation


def _compute_expected_costs(model: SavedModel, table: ModelInput) -> FloatArray:
    """Return each usable row's expected cost of each of the policy's actions."""
    action_indices = pd.Index(model.classifier.actions_).get_indexer(model.classifier.policy.costs.actions)
    batches = [np.empty((0, len(action_indices)))]
    for rows in table.file.iter_batches():
        features, _ = table.select_usable_rows(table.parse_features(rows), rows)
        if len(features):
            with table.file.locate_cell_errors(rows):
                classifier, X = unwrap_estimator(model.estimator, features)
                batches.append(classifier.predict_cost(X)[:, action_indices])
    return np.concatenate(batches)
