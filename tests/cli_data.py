"""The table, the labels and the costs that the tests of the command line share."""

import numpy as np
import pandas as pd

# The order is not alphabetical, and its first label is also a missing-value token.
ORDER = ["None", "mild", "bad"]
COSTS = pd.DataFrame([[0, 1, 2], [4, 0, 1], [9, 3, 0]], ORDER, ORDER)
FIT_ARGUMENTS = ["--target", "grade", "--order", ",".join(ORDER), "--model", "ordinal-logistic"]


def make_patients(row_count, seed=0):
    """Return an id, two features and a grade that depends on both."""
    random = np.random.default_rng(seed)
    dose = random.normal(10, 3, row_count).round(2)
    city = random.choice(["Oslo", "Lima", "Pune"], row_count)
    risk = dose + 2 * (city == "Lima") + random.normal(0, 1.5, row_count)
    ids = [f"{number:05}" for number in range(row_count)]
    return pd.DataFrame(
        {"id": ids, "dose": dose, "city": city, "grade": np.take(ORDER, np.digitize(risk, [9, 12]))}
    )
