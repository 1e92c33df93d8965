"""Lin's lemma: the SVM estimates the sign of 2p - 1, and the penalized likelihood estimates p itself.

    python examples/lins_lemma.py [OUTPUT_DIRECTORY]

As in Wahba's talk, 300 labels are sampled from p(t) = 0.4 sin(0.4 pi t) + 0.5, and each model's parameters
minimize its expected loss under the true p.
"""

import sys
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from minrisk import MarginClassifier

LOSS_FUNCTIONS = {
    "hinge": lambda margin: np.maximum(1 - margin, 0),
    "logistic": lambda margin: np.logaddexp(0, -margin),
}


def fit_oracle_model(loss: str, t: np.ndarray, y: np.ndarray, p: np.ndarray) -> MarginClassifier:
    """Return the model on a grid of alpha and gamma that has the minimum expected loss under `p`."""
    loss_function = LOSS_FUNCTIONS[loss]

    def compute_expected_loss(model: MarginClassifier) -> float:
        scores = model.decision_function(t)
        return np.mean(p * loss_function(scores) + (1 - p) * loss_function(-scores))

    grid = product(np.logspace(-1, -4, 7), np.logspace(-1, 1.5, 6))
    models = (
        MarginClassifier(loss, kernel="rbf", alpha=alpha, gamma=gamma).fit(t, y) for alpha, gamma in grid
    )
    return min(models, key=compute_expected_loss)


def main(output_directory: Path) -> None:
    t = np.linspace(-2, 2, 300)[:, None]
    p = 0.4 * np.sin(0.4 * np.pi * t[:, 0]) + 0.5
    y = np.random.default_rng(0).random(len(t)) < p
    estimates = {
        "SVM": fit_oracle_model("hinge", t, y, p).decision_function(t),
        "likelihood": 2 * fit_oracle_model("logistic", t, y, p).predict_proba(t)[:, 1] - 1,
    }
    figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
    ax.plot(t, np.where(y, 1.3, -1.3), "|", color="grey", label="labels")
    ax.plot(t, 2 * p - 1, color="black", label="$2p(t) - 1$")
    for (name, estimate), line_style in zip(estimates.items(), ("--", ":"), strict=True):
        ax.plot(t, estimate, line_style, linewidth=2.2, label=name)
        sign_error = np.abs(estimate - np.sign(2 * p - 1)).mean()
        probability_error = np.abs(estimate - (2 * p - 1)).mean()
        print(
            f"{name}: mean distance {sign_error:.2f} from sign(2p - 1), {probability_error:.2f} from 2p - 1"
        )
    ax.set(xlabel="$t$", title="The SVM estimates the sign, the likelihood the probability")
    ax.legend(loc="center right")
    figure.savefig(output_directory / "lins-lemma.png", dpi=110)
    plt.close(figure)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "images")
