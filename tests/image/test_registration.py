import numpy as np
import pytest

from minrisk.features import CANONICAL_LANDMARKS, register_face

EYES = ["left_eye", "right_eye"]
TRIANGLE = [*EYES, "mouth"]


def transform_landmarks(matrix, offset, names, shape=(30, 20)):
    """Return the canonical landmarks under an affine map, in (x, y) coordinates."""
    return {name: matrix @ np.multiply(CANONICAL_LANDMARKS[name], shape[::-1]) + offset for name in names}


def make_rotation(degrees):
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


@pytest.mark.parametrize("scale", [1, 4])
@pytest.mark.parametrize("shape", [(30, 20), (12, 16)])
@pytest.mark.parametrize("names", [EYES, TRIANGLE, list(CANONICAL_LANDMARKS)])
def test_an_upright_face_is_the_mean_of_blocks(scale, shape, names):
    photo = np.random.default_rng(0).random((150, 100))
    face = photo[9 : 9 + shape[0] * scale, 5 : 5 + shape[1] * scale]
    crop = register_face(photo, transform_landmarks(scale * np.eye(2), (4.5, 8.5), names, shape), shape)
    np.testing.assert_allclose(crop, face.reshape(shape[0], scale, shape[1], scale).mean(axis=(1, 3)))


@pytest.mark.parametrize(
    ("matrix", "names"),
    [
        (2.7 * make_rotation(25), EYES),
        (0.6 * make_rotation(-170), EYES),
        (3 * make_rotation(-40), ["mouth", "nose"]),
        (np.array([[3.1, 0.8], [-0.3, 2.2]]), TRIANGLE),
        (np.array([[1.5, -0.9], [0.4, 3.3]]), list(CANONICAL_LANDMARKS)),
    ],
)
def test_inverts_a_known_affine_map(matrix, names):
    # If an image's values are a coordinate, the crop holds the source coordinate of each pixel.
    y, x = np.indices((260, 280), dtype=float)
    landmarks = transform_landmarks(matrix, (120, 110), names)
    centers = np.stack(np.meshgrid(np.arange(20), np.arange(30)), axis=-1) + 0.5
    sources = np.stack([register_face(x, landmarks), register_face(y, landmarks)], axis=-1)
    np.testing.assert_allclose(sources, centers @ matrix.T + (120, 110))


def test_fine_texture_does_not_alias():
    checkerboard = np.indices((500, 500)).sum(axis=0) % 2 * 200.0
    crop = register_face(checkerboard, transform_landmarks(9.3 * make_rotation(10), (150, 80), EYES))
    assert np.abs(crop - 100).max() < 5


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "float32"])
def test_preserves_the_dtype_and_repeats_the_edge(dtype):
    crop = register_face(
        np.full((70, 60), 255, dtype), transform_landmarks(2.9 * make_rotation(5), (0, -5), EYES)
    )
    assert crop.dtype == dtype
    assert (crop == 255).all()


def test_accepts_a_custom_template():
    photo = np.arange(48).reshape(6, 8)
    landmarks = {"a": (1.5, 0.5), "b": (5.5, 3.5)}
    template = {"a": (0, 0), "b": (1, 1)}
    np.testing.assert_array_equal(register_face(photo, landmarks, (3, 4), template), photo[1:4, 2:6])


VALID_LANDMARKS = {"left_eye": (40, 40), "right_eye": (60, 40)}


@pytest.mark.parametrize(
    ("landmarks", "message"),
    [
        ({"left_eye": (40, 40)}, "at least two of 'left_eye'"),
        (np.ones((5, 2)), "must be a dict"),
        (VALID_LANDMARKS | {"chin": (50, 80)}, r"Unknown landmarks \['chin'\]"),
        (VALID_LANDMARKS | {"nose": (50, np.nan)}, "'nose' must be two finite numbers"),
        (VALID_LANDMARKS | {"nose": (50, 50, 1)}, "'nose' must be two finite numbers"),
        (
            VALID_LANDMARKS | {"mouth": (110, 60)},
            "'mouth' .* outside the image, which is 100 wide and 120 high",
        ),
        (VALID_LANDMARKS | {"right_eye": (40, 40)}, "coincide"),
        (VALID_LANDMARKS | {"mouth": (50, 41)}, "collinear"),
        ({"left_eye": (60, 40), "right_eye": (40, 40), "mouth": (50, 65)}, "mirror image"),
        ({"left_eye": (5, 115), "right_eye": (95, 115)}, "more than half"),
    ],
)
def test_invalid_landmarks_raise(landmarks, message):
    with pytest.raises(ValueError, match=message):
        register_face(np.zeros((120, 100)), landmarks)


def test_invalid_images_raise():
    with pytest.raises(ValueError, match="color image to grayscale"):
        register_face(np.zeros((120, 100, 3)), VALID_LANDMARKS)
    with pytest.raises(ValueError, match="NaN"):
        register_face(np.full((120, 100), np.nan), VALID_LANDMARKS)
    with pytest.raises(ValueError, match="shape must be"):
        register_face(np.zeros((120, 100)), VALID_LANDMARKS, shape=(0, 20))
