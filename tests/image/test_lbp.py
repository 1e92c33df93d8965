import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from minrisk.features import LBPPyramid


def make_random_images(shape, upper_bound=256):
    return np.random.default_rng(0).integers(upper_bound, size=shape)


def compute_reference_descriptor(image):
    """Return the non-zero columns and the number of columns, computed pixel by pixel."""
    image = image.tolist()
    columns = []
    while len(image) >= 3 and len(image[0]) >= 3:
        for r in range(1, len(image) - 1):
            for c in range(1, len(image[0]) - 1):
                above, row, below = (line[c - 1 : c + 2] for line in image[r - 1 : r + 2])
                neighbors = [*above, row[2], *reversed(below), row[0]]
                bits = "".join("1" if value >= row[1] else "0" for value in neighbors)
                columns.append(256 * len(columns) + int(bits, 2))
        image = [
            [(sum(upper[c : c + 2]) + sum(lower[c : c + 2])) / 4 for c in range(0, len(upper) - 1, 2)]
            for upper, lower in zip(image[::2], image[1::2], strict=False)
        ]
    return columns, 256 * len(columns)


@pytest.mark.parametrize("shape", [(30, 20), (3, 3), (5, 6), (13, 25), (24, 24)])
@pytest.mark.parametrize(
    ("dtype", "upper_bound"), [("uint8", 256), ("uint8", 3), ("uint16", 2**16), ("float32", 999), ("bool", 2)]
)
def test_matches_the_definition(shape, dtype, upper_bound):
    images = make_random_images((3, *shape), upper_bound).astype(dtype)
    descriptors = LBPPyramid(shape).fit_transform(images)
    for image, row in zip(images, descriptors, strict=True):
        assert (row.indices.tolist(), row.shape[1]) == compute_reference_descriptor(image)


def test_bits_run_clockwise_from_the_top_left():
    image = [[9, 1, 5], [0, 5, 4], [7, 2, 6]]
    assert LBPPyramid((3, 3)).fit_transform([image]).indices.tolist() == [0b10101010]


def test_a_face_gives_a_canonical_csr_row_of_the_published_dimension():
    pyramid = LBPPyramid()
    descriptors = pyramid.fit_transform(make_random_images((2, 30, 20)))
    assert descriptors.shape == (2, 159_488) == (2, len(pyramid.get_feature_names_out()))
    assert (descriptors.format, descriptors.dtype) == ("csr", np.float32)
    assert descriptors.indices.dtype == descriptors.indptr.dtype == np.int32
    assert descriptors.data.tolist() == [1] * 2 * 623
    assert (np.diff(descriptors.indices.reshape(2, -1)) > 0).all()


def test_every_layout_gives_the_same_rows_across_batches():
    images = make_random_images((500, 30, 20)).astype(np.uint8)
    flat = images.reshape(500, -1)
    pyramid = LBPPyramid().fit(flat)
    expected = np.concatenate([pyramid.transform([image]).indices for image in images])
    for X in (images, flat, list(images), np.asfortranarray(images), pd.DataFrame(flat), images * 2.0 - 9):
        np.testing.assert_array_equal(pyramid.transform(X).indices, expected)


def test_fewer_levels_are_the_first_columns():
    images = make_random_images((4, 30, 20))
    all_levels = LBPPyramid().fit_transform(images)
    first_level = LBPPyramid(n_levels=1).fit_transform(images)
    assert (all_levels[:, : 504 * 256] != first_level).nnz == 0


def test_learns_a_texture_in_a_pipeline():
    labels = np.arange(40) % 2
    stripes = 300 * (np.arange(8) % 2)
    images = make_random_images((40, 8, 8)) + np.where(labels[:, None, None], stripes, stripes[:, None])
    assert cross_val_score(make_pipeline(LBPPyramid(), RidgeClassifier()), images, labels).min() == 1


@pytest.mark.parametrize(
    ("parameters", "images", "message"),
    [
        ({}, np.zeros((2, 30, 20, 3)), "Convert color images to grayscale"),
        ({}, np.zeros((30, 20, 3)), "one color image"),
        ({}, np.zeros((30, 20)), r"single image as \[image\]"),
        ({}, np.zeros((2, 64)), "600 pixels, but these rows have 64. Set image_shape"),
        ({}, np.zeros(600), r"got shape \(600,\)"),
        ({}, np.zeros((2, 2, 9)), "at least 3x3 pixels, but these are 2x9"),
        ({}, np.zeros((0, 30, 20)), "no pixels"),
        ({}, [np.zeros((30, 20)), np.zeros((31, 20))], "image 0 is 30x20 and image 1 is 31x20"),
        ({}, [[[0, 1, 2], [3, np.nan, 5]]], r"NaN or infinity at index \[0, 1, 1\]"),
        ({}, ["a.jpg", "b.jpg"], "real numbers"),
        ({}, sparse.csr_matrix((2, 600)), "dense array"),
        ({}, np.broadcast_to(np.uint8(0), (1, 3000, 4000)), "Downsample them"),
        ({}, np.broadcast_to(np.uint8(0), (4_000_000, 30, 20)), "in batches"),
        ({"image_shape": (30, 20)}, np.zeros((2, 20, 30)), "size 30x20 .* but got 20x30"),
        ({"image_shape": 30}, np.zeros((2, 900)), r"image_shape must be \(height, width\)"),
        ({"n_levels": 4}, np.zeros((2, 30, 20)), "from 1 to 3"),
        ({"n_levels": 1.5}, np.zeros((2, 30, 20)), "must be an integer"),
    ],
)
def test_invalid_input_raises(parameters, images, message):
    with pytest.raises(ValueError, match=message):
        LBPPyramid(**parameters).fit_transform(images)


def test_transform_requires_the_fitted_shape():
    with pytest.raises(NotFittedError):
        LBPPyramid().transform(np.zeros((1, 30, 20)))
    with pytest.raises(ValueError, match=r"size 30x20 .* but got 60x40"):
        LBPPyramid().fit(np.zeros((1, 30, 20))).transform(np.zeros((1, 60, 40)))
