"""Safeguarded type-II Anderson acceleration of a fixed-point iteration."""

import numpy as np

from minrisk.runtime.arrays import Array

HISTORY_LENGTH = 12
REGULARIZATION = 1e-8


class AndersonAccelerator:
    """Accelerates an iteration on states with `size` entries. Residuals are weighted by `residual_scale`."""

    def __init__(self, size: int, residual_scale: Array) -> None:
        self._residual_scale = residual_scale
        self._image_differences, self._residual_differences = np.empty((2, HISTORY_LENGTH, size))
        self._residual_gram = np.empty((HISTORY_LENGTH, HISTORY_LENGTH))
        self._difference_count = 0
        self._last_iterate: tuple[Array, Array] | None = None  # the image and the residual

    def discard_last_iterate(self) -> None:
        """Exclude the difference between the last iteration and the next from the history."""
        self._last_iterate = None

    def extrapolate(self, state: Array, image: Array) -> Array:
        """Return the next state, given that the fixed-point map takes `state` to `image`."""
        residual = ((image - state) * self._residual_scale).ravel()
        if self._last_iterate is not None:
            last_image, last_residual = self._last_iterate
            if self._difference_count and residual @ residual > 2 * last_residual @ last_residual:
                # The extrapolation increased the residual, so restart from the unaccelerated iterate.
                self._difference_count = 0
                self._last_iterate = None
                return last_image
            self._append_differences((image - last_image).ravel(), residual - last_residual)
        self._last_iterate = image, residual
        count = min(self._difference_count, HISTORY_LENGTH)
        if not count:
            return image
        gram = self._residual_gram[:count, :count]
        # The residual's term limits the extrapolation when the differences are relatively small.
        ridge = REGULARIZATION * (gram.trace() + residual @ residual) + 1e-300
        coefficients = np.linalg.solve(
            gram + ridge * np.eye(count), self._residual_differences[:count] @ residual
        )
        return image - (coefficients @ self._image_differences[:count]).reshape(image.shape)

    def _append_differences(self, image_difference: Array, residual_difference: Array) -> None:
        index = self._difference_count % HISTORY_LENGTH
        self._difference_count += 1
        count = min(self._difference_count, HISTORY_LENGTH)
        self._image_differences[index] = image_difference
        self._residual_differences[index] = residual_difference
        products = self._residual_differences[:count] @ self._residual_differences[index]
        self._residual_gram[index, :count] = products
        self._residual_gram[:count, index] = products
