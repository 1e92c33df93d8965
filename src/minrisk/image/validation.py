"""Validation of grayscale images."""

import numpy as np
from numpy.typing import ArrayLike

from minrisk.runtime.arrays import Array

# The height and width of a registered face.
FACE_SHAPE = (30, 20)

type ImageShape = tuple[int, int]


def validate_pixels(pixels: ArrayLike) -> Array:
    """Return `pixels` as a non-empty array of finite real numbers, with its dtype unchanged."""
    array = np.asarray(pixels)
    if array.dtype.kind not in "buif":
        raise ValueError(
            f"Pixels must be real numbers in a dense array, but got {type(pixels).__name__} "
            f"of dtype {array.dtype}."
        )
    if array.size == 0:
        raise ValueError(f"There are no pixels: the array has shape {array.shape}.")
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"Pixels must be finite, but there is NaN or infinity at index {index}.")
    return array


def validate_image_shape(shape: ArrayLike, parameter_name: str) -> ImageShape:
    """Return `shape` as (height, width)."""
    lengths = np.asarray(shape)
    if lengths.shape != (2,) or lengths.dtype.kind not in "iu" or lengths.min() < 1:
        raise ValueError(f"{parameter_name} must be (height, width) as positive integers, but is {shape!r}.")
    return int(lengths[0]), int(lengths[1])
