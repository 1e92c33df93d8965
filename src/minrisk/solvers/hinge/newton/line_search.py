"""A line search on a convex function that uses only its derivative."""

from collections.abc import Callable

MAX_EVALUATIONS = 40
# The constants of the strong Wolfe conditions.
CURVATURE_TOLERANCE = 0.1
SUFFICIENT_DECREASE = 1e-5


def find_step_size(derivative: Callable[[float], float], at_zero: float, at_one: float) -> float:
    """Return a step in [0, 1] that decreases a convex function and nearly minimizes it on that interval.

    `at_zero`, which is negative, and `at_one` are the values of `derivative` at the ends. The method is
    regula falsi with the Illinois rule. A small positive derivative can hold over most of the interval, so
    such a step is accepted only if the derivatives so far prove a decrease.
    """
    tolerance = -CURVATURE_TOLERANCE * at_zero
    low, high = 0.0, 1.0
    # The Illinois rule halves these, so they can differ from the derivatives at `low` and `high`.
    low_value, high_value = at_zero, at_one
    high_derivative = at_one
    last_sign = 0
    proven_decrease = 0.0  # from 0 to `low`
    for _ in range(MAX_EVALUATIONS):
        if high_derivative <= tolerance:
            max_increase = (high - low) * high_derivative
            if max_increase <= proven_decrease + SUFFICIENT_DECREASE * tolerance * high:
                return high
            step = (low + high) / 2
        else:
            step = (low * high_value - high * low_value) / (high_value - low_value)
        value = derivative(step)
        if -tolerance <= value <= 0:
            return step
        if value < 0:
            proven_decrease -= (step - low) * value
            low = step
            low_value = value
            if last_sign < 0:
                high_value /= 2
            last_sign = -1
        else:
            high = step
            high_value = high_derivative = value
            if last_sign > 0:
                low_value /= 2
            last_sign = 1
    return low
