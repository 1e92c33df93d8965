"""An exponential function that the compiler vectorizes, which NumPy's does only with AVX-512."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from minrisk.runtime.jit import jit_inline

LOG2_E = 1 / math.log(2)
# The Chebyshev series of 2^x on [-1/2, 1/2] up to degree 10, highest power first. Its error is 2e-16.
_TAYLOR_SERIES = Polynomial([math.log(2) ** power / math.factorial(power) for power in range(14)])
_CHEBYSHEV_SERIES = _TAYLOR_SERIES.convert([-0.5, 0.5], Chebyshev).cutdeg(10)
EXP2_COEFFICIENTS = (*_CHEBYSHEV_SERIES.convert(kind=Polynomial).coef[:0:-1].tolist(), 1.0)
# Kernel values below this power of 2 become 0, so that their products are not slow subnormal numbers.
MIN_EXPONENT = -200.0
# A squared distance below this multiple of the sum of two squared norms is rounding error, and counts as 0.
DISTANCE_TOLERANCE = 2e-15


@jit_inline
def exp2(exponent: float, min_exponent: float) -> float:
    """Return 2^exponent for `min_exponent` < exponent <= 0, and 0 below that range."""
    integer_part = np.rint(max(exponent, min_exponent))
    value = 0.0
    for coefficient in EXP2_COEFFICIENTS:
        value = value * (exponent - integer_part) + coefficient
    scale = np.int64((np.int64(np.int32(integer_part)) + 1023) << 52).view(np.float64)
    return value * scale if exponent > min_exponent else 0.0
