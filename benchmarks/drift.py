"""The false alarm rate and the power of `measure_drift`, by simulation: `python -m benchmarks.drift`."""

import warnings

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from minrisk import OrdinalLogistic
from minrisk.features import TableEncoder
from minrisk.preprocessing.errors import ColumnMismatchWarning
from minrisk.report import measure_drift

TRAINING_ROW_COUNTS = (100, 1000, 10_000)
NEW_ROW_COUNTS = (10, 300, 10_000)
REPETITION_COUNT = 100
SHIFT = 0.25  # of one column, in standard deviations


def draw_table(random: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Return continuous, heavy-tailed, discrete, zero-inflated, incomplete and many-valued columns."""
    return pd.DataFrame(
        {
            "normal": random.normal(size=row_count),
            "cauchy": random.standard_cauchy(row_count),
            "count": random.poisson(20, row_count),
            "flag": random.random(row_count) < 0.15,
            "claim": random.lognormal(5, 2, row_count) * (random.random(row_count) < 0.3),
            "gaps": np.where(random.random(row_count) < 0.4, np.nan, random.random(row_count)),
            "shop": np.char.add("s", np.minimum(random.zipf(1.5, row_count), 40).astype(str)),
        }
    )


def simulate_alarms(random: np.random.Generator, training_row_count: int) -> list[bool]:
    """Fit one model, and return its alarms on each size of sample, and then on a shifted sample."""
    table = draw_table(random, training_row_count)
    y = np.digitize(table["normal"] + random.logistic(size=len(table)), [-1, 1])
    model = make_pipeline(TableEncoder(kinds={"shop": "category"}), OrdinalLogistic()).fit(table, y)
    samples = [draw_table(random, row_count) for row_count in (*NEW_ROW_COUNTS, 1000)]
    samples[-1]["normal"] += SHIFT
    return [measure_drift(model, sample).has_drifted for sample in samples]


def main() -> None:
    warnings.simplefilter("ignore", ColumnMismatchWarning)
    random = np.random.default_rng(0)
    rates = [
        np.mean([simulate_alarms(random, row_count) for _ in range(REPETITION_COUNT)], axis=0)
        for row_count in TRAINING_ROW_COUNTS
    ]
    columns = [*(f"{row_count:,} new rows" for row_count in NEW_ROW_COUNTS), "1,000 shifted rows"]
    print(pd.DataFrame(rates, pd.Index(TRAINING_ROW_COUNTS, name="training rows"), columns).to_string())


if __name__ == "__main__":
    main()
