"""The geometry of a line chart, as percentages of its plotting area, which a template draws."""

import math
from typing import NamedTuple

import numpy as np

from minrisk.runtime.arrays import FloatArray

MAX_TICK_INTERVALS = 5


class ChartAxis(NamedTuple):
    """An axis whose ends are its first and last tick."""

    ticks: list[float]

    @classmethod
    def from_values(cls, values: FloatArray) -> ChartAxis:
        """Return an axis that covers `values`, with ticks at multiples of 1, 2 or 5 times a power of ten."""
        low, high = float(values.min()), float(values.max())
        # A minimum span keeps a nearly flat curve from looking steep.
        min_step = max(high - low, 0.1 * max(abs(low), abs(high))) / MAX_TICK_INTERVALS or 1.0
        power = 10.0 ** math.floor(math.log10(min_step))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)
        high = max(high, low + (MAX_TICK_INTERVALS - 1) * min_step)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        return cls((step * np.arange(first, last + 1)).tolist())

    def locate(self, value: float) -> float:
        """Return the position of `value`, from 0 at the first tick to 100 at the last."""
        return round(100 * (float(value) - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)
