"""The regret of predicting the class with the maximum score, and the gaps between the two highest scores."""

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_compact


@jit_compact
def find_top_scores(scores: Array, intercepts: Array, predictions: Array, gaps: Array) -> None:
    """Write each row's argmax of `scores + intercepts` to `predictions`, and its lead to `gaps`.

    `scores` has shape (n_rows, n_classes). Ties resolve to the lowest index.
    """
    for row in range(len(scores)):
        highest = -np.inf
        second_highest = -np.inf
        prediction = 0
        for k in range(len(intercepts)):
            score = scores[row, k] + intercepts[k]
            prediction = k if score > highest else prediction
            second_highest = max(second_highest, min(score, highest))
            highest = max(highest, score)
        predictions[row] = prediction
        gaps[row] = highest - second_highest
