"""The pyramid of local binary patterns, a sparse descriptor of a grayscale image."""

from numbers import Integral
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from minrisk.image.validation import FACE_SHAPE, ImageShape, validate_image_shape, validate_pixels
from minrisk.runtime.arrays import Array

COLUMNS_PER_CODE = 256
# (row, column) offsets, clockwise from the top left. The first is the most significant bit.
NEIGHBOR_OFFSETS = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
# A batch of images of this size stays in the CPU cache.
BATCH_PIXELS = 2**17
MAX_INDEX = np.iinfo(np.int32).max


class LBPPyramid(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Encode grayscale images by the local binary pattern at every pixel and scale.

    Each interior pixel gets an 8-bit code. A bit is set if a neighbor is at least as bright as the pixel,
    clockwise from the top left, most significant bit first. Each code is one-hot encoded in 256 columns.
    The image is then downsampled by averaging 2x2 blocks, without an odd last row or column, and encoded
    again. Columns are ordered by pyramid level, then row, then column, then code.

    Parameters
    ----------
    image_shape : tuple of (height, width), default=None
        The shape of every image. None is the shape of the images given to `fit`, or (30, 20) if they are
        flattened.
    n_levels : int, default=None
        The number of scales, including the original image. None is all that are at least 3x3.

    Attributes
    ----------
    image_shape_ : tuple of (height, width)
        The shape that `transform` requires.
    n_levels_ : int
        The number of scales.
    n_features_in_ : int
        The number of pixels in an image.

    Examples
    --------
    >>> import numpy as np
    >>> from minrisk.features import LBPPyramid
    >>> images = np.random.default_rng(0).integers(256, size=(1, 30, 20))
    >>> descriptors = LBPPyramid().fit_transform(images)
    >>> descriptors.shape, descriptors.nnz
    ((1, 159488), 623)
    """

    def __init__(self, image_shape: ImageShape | None = None, n_levels: int | None = None) -> None:
        self.image_shape = image_shape
        self.n_levels = n_levels

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Validate the parameters, and record the shape of the images.

        Parameters
        ----------
        X : array-like of shape (n_samples, height, width) or (n_samples, height * width)
            Grayscale images of any real dtype.
        y : None
            Ignored.

        Returns
        -------
        LBPPyramid
            The fitted transformer.
        """
        pixels = _validate_images(X)
        if self.image_shape is None:
            shape = _infer_image_shape(pixels)
        else:
            shape = validate_image_shape(self.image_shape, "image_shape")
        _reshape_images(pixels, shape)
        level_count = _validate_level_count(self.n_levels, shape)
        if _count_codes(shape, level_count) * COLUMNS_PER_CODE > MAX_INDEX:
            raise ValueError(
                f"Images of {_format_shape(shape)} would need more than {MAX_INDEX:,} columns. "
                "Downsample them first."
            )
        self.image_shape_ = shape
        self.n_levels_ = level_count
        self.n_features_in_ = shape[0] * shape[1]
        return self

    def transform(self, X: ArrayLike) -> sp.csr_matrix:
        """Return the descriptor of each image.

        Parameters
        ----------
        X : array-like of shape (n_samples, height, width) or (n_samples, height * width)
            Grayscale images of shape `image_shape_`.

        Returns
        -------
        csr_matrix of shape (n_samples, n_features_out)
            The one-hot codes as float32, with sorted int32 indices.
        """
        check_is_fitted(self)
        images = _reshape_images(_validate_images(X), self.image_shape_)
        image_count = len(images)
        code_count = _count_codes(self.image_shape_, self.n_levels_)
        if image_count * code_count > MAX_INDEX:
            raise ValueError(
                f"One matrix holds at most {MAX_INDEX // code_count:,} images of "
                f"{_format_shape(self.image_shape_)}, but got {image_count:,}. Transform them in batches."
            )
        columns = np.empty((image_count, code_count), np.int32)
        column_offsets = np.arange(code_count, dtype=np.int32) * COLUMNS_PER_CODE
        for batch in gen_batches(image_count, max(1, BATCH_PIXELS // self.n_features_in_)):
            np.add(_compute_pyramid_codes(images[batch], self.n_levels_), column_offsets, out=columns[batch])
        row_starts = np.arange(image_count + 1, dtype=np.int32) * code_count
        descriptors = sp.csr_matrix(
            (np.ones(columns.size, np.float32), columns.ravel(), row_starts),
            shape=(image_count, self._n_features_out),
        )
        descriptors.has_canonical_format = True
        return descriptors

    @property
    def _n_features_out(self) -> int:
        return _count_codes(self.image_shape_, self.n_levels_) * COLUMNS_PER_CODE

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _compute_pyramid_codes(images: Array, level_count: int) -> Array:
    """Return the codes of all pyramid levels, of shape (n_samples, n_codes)."""
    pyramid = [images]
    while len(pyramid) < level_count:
        pyramid.append(_downsample_images(pyramid[-1]))
    return np.hstack([_compute_codes(level).reshape(len(images), -1) for level in pyramid])


def _compute_codes(images: Array) -> Array:
    """Return the code of each interior pixel, of shape (n_samples, height - 2, width - 2).

    In the flattened batch each neighbor is at a fixed offset, so each bit takes one vector comparison.
    The border pixels get meaningless codes, which are cropped.
    """
    width = images.shape[2]
    pixels = images.ravel()
    start = width + 1
    stop = pixels.size - start
    codes = np.zeros(pixels.size, np.uint8)
    interior_codes = codes[start:stop]
    for row_offset, column_offset in NEIGHBOR_OFFSETS:
        offset = row_offset * width + column_offset
        interior_codes += interior_codes  # a left shift by one bit
        interior_codes += (pixels[start + offset : stop + offset] >= pixels[start:stop]).view(np.uint8)
    return codes.reshape(images.shape)[:, 1:-1, 1:-1]


def _downsample_images(images: Array) -> Array:
    """Return the means of 2x2 blocks. Rounding them would create ties."""
    _, height, width = images.shape
    row_sums = np.add(images[:, 0 : height - 1 : 2], images[:, 1::2], dtype=np.float64)
    return (row_sums[:, :, 0 : width - 1 : 2] + row_sums[:, :, 1::2]) * 0.25


def _count_codes(shape: ImageShape, level_count: int) -> int:
    height, width = shape
    return sum(((height >> level) - 2) * ((width >> level) - 2) for level in range(level_count))


def _validate_level_count(n_levels: int | None, shape: ImageShape) -> int:
    max_level_count = (min(shape) // 3).bit_length()
    if max_level_count == 0:
        raise ValueError(f"Images must be at least 3x3 pixels, but these are {_format_shape(shape)}.")
    if n_levels is None:
        return max_level_count
    if not isinstance(n_levels, Integral) or not 1 <= n_levels <= max_level_count:
        raise ValueError(
            f"n_levels must be an integer from 1 to {max_level_count} for images of {_format_shape(shape)}, "
            f"but is {n_levels!r}."
        )
    return int(n_levels)


def _validate_images(X: ArrayLike) -> Array:
    if isinstance(X, list | tuple):
        for index, image in enumerate(X):
            if np.shape(image) != np.shape(X[0]):
                raise ValueError(
                    f"Images must all have one size, but image 0 is {_format_shape(np.shape(X[0]))} "
                    f"and image {index} is {_format_shape(np.shape(image))}."
                )
    pixels = validate_pixels(X)
    if pixels.ndim not in (2, 3):
        hint = " Convert color images to grayscale, and drop the channel axis." if pixels.ndim == 4 else ""
        raise ValueError(
            "Expected grayscale images of shape (n, height, width) or (n, height * width), "
            f"but got shape {pixels.shape}.{hint}"
        )
    return pixels


def _infer_image_shape(pixels: Array) -> ImageShape:
    if pixels.ndim == 2:
        return FACE_SHAPE
    if pixels.shape[2] in (3, 4):
        raise ValueError(
            f"Shape {pixels.shape} looks like one color image. Convert it to grayscale and pass [image]. "
            f"If these are narrow grayscale images, set image_shape={pixels.shape[1:]}."
        )
    return pixels.shape[1], pixels.shape[2]


def _reshape_images(pixels: Array, shape: ImageShape) -> Array:
    """Return `pixels` with shape (n_samples, height, width), or raise if the images have another size."""
    height, width = shape
    if pixels.ndim == 3 and pixels.shape[1:] != shape:
        raise ValueError(
            f"Expected images of size {_format_shape(shape)} (height x width), "
            f"but got {_format_shape(pixels.shape[1:])}."
        )
    if pixels.ndim == 2 and pixels.shape[1] != height * width:
        raise ValueError(
            f"A flattened image of size {_format_shape(shape)} has {height * width} pixels, but these rows "
            f"have {pixels.shape[1]}. Set image_shape for another size, or pass a single image as [image]."
        )
    return pixels.reshape(-1, height, width)


def _format_shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
