"""Figure 1 of Wahba's talk: the margin losses, and the decision function that each fits to the same data.

    python examples/margin_losses.py [OUTPUT_DIRECTORY]

The right-hand panel is not in the talk. Its labels follow the talk's p(t) = 0.4 sin(0.4 pi t) + 0.5.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from minrisk import MarginClassifier

SOLID = {"linewidth": 2.5}
DASHED = {"linewidth": 1.2, "linestyle": "--"}
# Each loss's formula, function and line style. The logistic loss is in bits, to pass through (0, 1).
LOSSES = {
    "hinge": (r"$(1 - \tau)_+$", lambda margin: np.maximum(1 - margin, 0), SOLID),
    "logistic": (r"$\log_2(1 + e^{-\tau})$", lambda margin: np.logaddexp(0, -margin) / np.log(2), SOLID),
    "squared_hinge": (r"$(1 - \tau)_+^2$", lambda margin: np.maximum(1 - margin, 0) ** 2, SOLID),
    "squared": (r"$(1 - \tau)^2$", lambda margin: (1 - margin) ** 2, DASHED),
    "exponential": (r"$e^{-\tau}$", lambda margin: np.exp(-margin), DASHED),
}


def main(output_directory: Path) -> None:
    margins = np.linspace(-3, 3, 601)
    t = np.linspace(-2.5, 2.5, 2000)[:, None]
    p = 0.4 * np.sin(0.4 * np.pi * t[:, 0]) + 0.5
    y = np.random.default_rng(0).random(len(t)) < p

    figure, (loss_ax, fit_ax) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    loss_ax.step(margins, margins <= 0, color="black", label="a mistake")
    for name, (formula, loss_function, style) in LOSSES.items():
        loss_ax.plot(margins, loss_function(margins), label=f"{name}  {formula}", **style)
        model = MarginClassifier(name, kernel="rbf", gamma=2).fit(t, y)
        fit_ax.plot(t, model.decision_function(t), **style)
        print(f"{name}: expected error {np.where(model.predict(t), 1 - p, p).mean():.4f}")
    print(f"Bayes error {np.minimum(p, 1 - p).mean():.4f}")
    fit_ax.plot(t, 2 * p - 1, color="black", linestyle=":", label="$2p(t) - 1$")
    fit_ax.axhline(0, color="grey", linewidth=0.5)
    loss_ax.set(
        title="Each loss bounds the count of mistakes", xlabel=r"margin $\tau$", ylabel="loss", ylim=(-0.1, 4)
    )
    fit_ax.set(title="and each fit has the sign of the Bayes rule", xlabel="$t$", ylabel="decision_function")
    loss_ax.legend(loc="upper right", framealpha=1)
    fit_ax.legend()
    figure.savefig(output_directory / "margin-losses.png", dpi=110)
    plt.close(figure)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "images")
