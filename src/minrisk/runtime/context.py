"""The resources of one fit, passed explicitly so that none of them is global state."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

# Receives the completed fraction, from 0 to 1, and a description of the current step.
type ProgressCallback = Callable[[float, str], None]


@dataclass(frozen=True)
class FitContext:
    """The deadline, progress callback, thread count and seed of a fit."""

    deadline: float = math.inf  # on the clock of `time.monotonic`
    progress: ProgressCallback | None = None
    n_jobs: int | None = None
    seed: int = 0

    @property
    def is_expired(self) -> bool:
        return time.monotonic() > self.deadline
