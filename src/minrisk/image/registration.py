"""Affine registration of a face to a canonical crop. Internally, points are (row, column)."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from minrisk.image.validation import FACE_SHAPE, ImageShape, validate_image_shape, validate_pixels
from minrisk.runtime.arrays import Array, FloatArray

# (x, y) as fractions of the crop's width and height. Left and right are the viewer's.
CANONICAL_LANDMARKS: Mapping[str, tuple[float, float]] = MappingProxyType(
    {
        "left_eye": (0.25, 0.29),
        "right_eye": (0.75, 0.29),
        "nose": (0.5, 0.5),
        "mouth": (0.5, 0.7),
        "mouth_left": (0.3, 0.69),
        "mouth_right": (0.7, 0.69),
    }
)
# An affine map with a larger condition number is not a plausible view of a face.
MAX_CONDITION_NUMBER = 5


def register_face(
    image: ArrayLike,
    landmarks: Mapping[str, ArrayLike],
    shape: ImageShape = FACE_SHAPE,
    template: Mapping[str, ArrayLike] = CANONICAL_LANDMARKS,
) -> Array:
    """Crop and warp a face so that its landmarks lie at their canonical positions.

    The transform is the least-squares affine map. Two landmarks, or several that are collinear in the
    template, give a similarity transform. Each output pixel is the mean of the area that it covers, so a
    large image does not alias. Outside the image, its edge pixels are repeated.

    Parameters
    ----------
    image : array-like of shape (height, width)
        A grayscale image.
    landmarks : dict of {str: (x, y)}
        Two or more of the template's landmarks, in pixels. (0, 0) is the center of the top left pixel,
        and x increases to the right.
    shape : tuple of (height, width), default=(30, 20)
        The shape of the crop.
    template : dict of {str: (x, y)}, default=CANONICAL_LANDMARKS
        The canonical position of each landmark, as fractions of the crop's width and height. The default has
        `left_eye`, `right_eye`, `nose` (its tip), `mouth`, `mouth_left` and `mouth_right`. Left and right
        are the viewer's.

    Returns
    -------
    ndarray of shape `shape`
        The crop, with the dtype of `image`.

    Examples
    --------
    >>> import numpy as np
    >>> from minrisk.features import register_face
    >>> image = np.zeros((480, 640), dtype=np.uint8)
    >>> register_face(image, {"left_eye": (280, 200), "right_eye": (360, 204)}).shape
    (30, 20)
    """
    pixels = validate_pixels(image)
    if pixels.ndim != 2:
        raise ValueError(
            f"Expected one grayscale image of shape (height, width), but got shape {pixels.shape}. "
            "Convert a color image to grayscale first."
        )
    shape = validate_image_shape(shape, "shape")
    image_points = _validate_landmarks(landmarks, template, pixels.shape)
    crop_points = np.array([_validate_point(name, template[name]) for name in landmarks]) * shape
    image_centroid = image_points.mean(axis=0)
    crop_centroid = crop_points.mean(axis=0)
    matrix = _fit_linear_map(crop_points - crop_centroid, image_points - image_centroid)
    crop = _resample_image(pixels, matrix, image_centroid - matrix @ crop_centroid, shape)
    return (crop if pixels.dtype.kind == "f" else crop.round()).astype(pixels.dtype)


def _validate_landmarks(
    landmarks: Mapping[str, ArrayLike], template: Mapping[str, ArrayLike], image_shape: tuple[int, ...]
) -> FloatArray:
    """Return the landmarks as an array of shape (n_landmarks, 2)."""
    template_names = ", ".join(map(repr, template))
    if not isinstance(landmarks, Mapping) or len(landmarks) < 2:
        raise ValueError(f"landmarks must be a dict {{name: (x, y)}} with at least two of {template_names}.")
    if unknown_names := [name for name in landmarks if name not in template]:
        raise ValueError(f"Unknown landmarks {unknown_names}. The template has {template_names}.")
    points = np.array([_validate_point(name, coordinates) for name, coordinates in landmarks.items()])
    for name, is_inside in zip(landmarks, _is_inside_image(points, image_shape), strict=True):
        if not is_inside:
            raise ValueError(
                f"Landmark {name!r} at (x, y) = {landmarks[name]!r} is outside the image, "
                f"which is {image_shape[1]} wide and {image_shape[0]} high."
            )
    return points


def _validate_point(name: str, coordinates: ArrayLike) -> FloatArray:
    """Return (x, y) as (row, column)."""
    point = np.asarray(coordinates)
    if point.shape != (2,) or point.dtype.kind not in "uif" or not np.isfinite(point).all():
        raise ValueError(f"Landmark {name!r} must be two finite numbers (x, y), but is {coordinates!r}.")
    return point[::-1].astype(np.float64)


def _is_inside_image(points: FloatArray, image_shape: tuple[int, ...]) -> Array:
    return np.all((points >= -0.5) & (points <= np.subtract(image_shape, 0.5)), axis=-1)


def _fit_linear_map(source_points: FloatArray, target_points: FloatArray) -> FloatArray:
    """Return the least-squares 2x2 matrix from the centered source points to the centered target points."""
    solution, _, rank, _ = np.linalg.lstsq(source_points, target_points, rcond=1e-6)
    matrix = solution.T
    if rank == 1:  # In the complex plane, a rotation and a scaling are one multiplication.
        source = source_points @ [1, 1j]
        target = target_points @ [1, 1j]
        factor = np.vdot(source, target) / np.vdot(source, source)
        matrix = np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])
    max_singular_value, min_singular_value = np.linalg.svd(matrix, compute_uv=False)
    if min_singular_value * MAX_CONDITION_NUMBER <= max_singular_value:
        raise ValueError("The landmarks are degenerate: they coincide or are nearly collinear.")
    if np.linalg.det(matrix) < 0:
        raise ValueError(
            "The landmarks are a mirror image of the template. Left and right are the viewer's, "
            "and points are (x, y)."
        )
    return matrix


def _resample_image(pixels: Array, matrix: FloatArray, offset: FloatArray, shape: ImageShape) -> FloatArray:
    """Return the mean over each output pixel's area, from at least one bilinear sample per input pixel."""
    pixel_centers = np.indices(shape).reshape(2, -1).T + 0.5
    if _is_inside_image(pixel_centers @ matrix.T + offset, pixels.shape).mean() < 0.5:
        raise ValueError("The landmarks put more than half of the face outside the image.")
    oversampling = np.ceil(np.linalg.norm(matrix, axis=0) * (1 - 1e-9)).astype(int)
    sample_matrix = matrix / oversampling
    samples = ndimage.affine_transform(
        pixels.astype(np.float32) if pixels.dtype == np.float16 else pixels,
        sample_matrix,
        offset=offset + sample_matrix @ [0.5, 0.5],
        output_shape=tuple(oversampling * shape),
        output=np.float64,
        order=1,
        mode="nearest",
    )
    return samples.reshape(shape[0], oversampling[0], shape[1], oversampling[1]).mean(axis=(1, 3))
