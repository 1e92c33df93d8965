"""Train an age model on a directory of photographs, and predict the age in new ones.

    python examples/age_from_photos.py train photos/ ages.csv age.minrisk
    python examples/age_from_photos.py predict age.minrisk new.jpg

The table has the columns `photo`, a file in the directory, and `age`, in years.
"""

import argparse
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from rich.console import Console
from rich.progress import track

import minrisk
from minrisk.features import LBPPyramid, register_face
from minrisk.preprocessing.parsing import convert_to_text
from minrisk.runtime.files import validate_output_path
from minrisk.runtime.plain_text import truncate_label
from minrisk.tables.formats import open_table
from minrisk.tables.options import FileOptions

if TYPE_CHECKING:
    from cv2 import CascadeClassifier

MAX_AGE = 120
# alpha is this divided by the number of training rows.
ALPHA_TIMES_ROW_COUNT = 20
# Faces are detected in a copy of at most this size, and eyes in a face of this size, in pixels.
MAX_DETECTION_SIZE = 800
FACE_SIZE = 200
# The (rows, columns) of that face in which each eye is searched for.
EYE_REGIONS = {"left_eye": np.s_[30:125, 10:110], "right_eye": np.s_[30:125, 90:190]}
# A face narrower than this fraction of the largest is in the background.
MIN_RELATIVE_FACE_WIDTH = 0.5
MAX_MESSAGE_LENGTH = 1000

type Landmarks = dict[str, np.ndarray]


class UnusablePhotoError(ValueError):
    """A photograph cannot be read, or does not show exactly one main face."""


def print_result(message: str) -> None:
    print(truncate_label(message, MAX_MESSAGE_LENGTH))  # A file name can contain control characters.


def print_diagnostic(message: str) -> None:
    print(truncate_label(message, MAX_MESSAGE_LENGTH), file=sys.stderr)


def import_opencv() -> ModuleType:
    try:
        import cv2
        from cv2 import CascadeClassifier  # noqa: F401  (only in the contrib builds of OpenCV 5)
    except ImportError as error:
        raise ImportError(
            "Face detection needs OpenCV with its contrib modules. "
            'In a clone of minrisk, run: pip install ".[faces]"'
        ) from error
    return cv2


@cache
def load_detector(name: str) -> CascadeClassifier:
    cv2 = import_opencv()
    return cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_{name}.xml")


def read_photo(path: Path) -> np.ndarray:
    """Return the photograph in 8-bit grayscale, rotated according to its EXIF orientation."""
    cv2 = import_opencv()
    try:
        photo = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
    except OSError as error:
        raise UnusablePhotoError(f"cannot be read: {error.strerror}.") from error
    except cv2.error:
        photo = None
    if photo is None:
        raise UnusablePhotoError(
            "cannot be read: it is damaged, or not a JPEG, PNG, TIFF, WebP or BMP image."
        )
    return photo


def resize_image(image: np.ndarray, scale: float) -> np.ndarray:
    cv2 = import_opencv()
    size = [max(1, round(length * scale)) for length in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def detect_eyes(photo: np.ndarray, left: int, top: int, size: int) -> Landmarks:
    """Return the centers of both eyes within a square of the photograph."""
    scale = FACE_SIZE / size
    face = resize_image(photo[top : top + size, left : left + size], scale)
    eyes = {}
    for name, (rows, columns) in EYE_REGIONS.items():
        boxes, detection_counts = load_detector("eye_tree_eyeglasses").detectMultiScale2(
            face[rows, columns], scaleFactor=1.02, minNeighbors=1, minSize=(24, 24), maxSize=(70, 70)
        )
        if len(boxes) == 0:
            raise UnusablePhotoError("no face found with both eyes visible.")
        x, y, width, height = boxes[np.argmax(detection_counts)]
        center = np.array([columns.start + x + width / 2, rows.start + y + height / 2])
        eyes[name] = center / scale + (left, top) - 0.5
    return eyes


def detect_landmarks(photo: np.ndarray) -> Landmarks:
    """Return the eyes of the photograph's main face."""
    scale = min(1, MAX_DETECTION_SIZE / max(photo.shape))
    boxes = load_detector("frontalface_alt2").detectMultiScale(resize_image(photo, scale), minNeighbors=4)
    if len(boxes) == 0:
        raise UnusablePhotoError("no face found. It must be upright and seen from the front.")
    squares = (boxes[:, :3] / scale).astype(int)  # left, top, size
    squares = squares[squares[:, 2] >= MIN_RELATIVE_FACE_WIDTH * squares[:, 2].max()]
    if len(squares) > 1:
        raise UnusablePhotoError(f"shows {len(squares)} faces of similar size. Crop it to one.")
    return detect_eyes(photo, *squares[0])


def crop_faces(paths: list[Path]) -> dict[Path, np.ndarray]:
    """Return the registered face of each usable photograph, and print the error of each other one."""
    faces = {}
    console = Console(stderr=True)
    for path in track(paths, "Detecting faces", console=console, disable=not console.is_terminal):
        try:
            photo = read_photo(path)
            faces[path] = register_face(photo, detect_landmarks(photo))
        except ValueError as error:
            print_diagnostic(f"{path}: {error}")
    return faces


def read_ages(table_path: Path, encoding: str = "utf-8") -> dict[str, int]:
    """Return the age, in completed years, of each photograph that the table names."""
    file = open_table(table_path, ["photo", "age"], FileOptions(encoding))
    rows = file.read_all()
    names = convert_to_text(rows.columns[file.find_column("photo")]).to_pylist()
    (years,) = file.parse_numbers(rows, [file.find_column("age")])
    ages: dict[str, int] = {}
    for row_number, cell, age in zip(rows.row_numbers, names, years, strict=True):
        if not (name := (cell or "").strip()):
            raise ValueError(f"{table_path}: row {row_number} names no photo.")
        if np.isnan(age):
            print_diagnostic(f"{table_path}: skipped row {row_number}, which has no age.")
        elif not 0 <= age <= MAX_AGE:
            raise ValueError(f"{table_path}: row {row_number} has the age {age:g}, outside 0 to {MAX_AGE}.")
        elif ages.setdefault(name, int(age)) != int(age):
            raise ValueError(f"{table_path}: row {row_number} gives {name!r} a second, different age.")
    if len(set(ages.values())) < 2:
        raise ValueError(f"{table_path} must give at least two different ages.")
    return ages


def build_smooth_basis(age_count: int, length_scale: float = 25, component_count: int = 8) -> np.ndarray:
    """Return a basis under which ages within about `length_scale` years have similar weight vectors.

    Its columns are the leading principal components of a Matern 3/2 covariance between the ages.
    """
    distances = np.abs(np.subtract.outer(np.arange(age_count), np.arange(age_count))) / length_scale
    covariance = (1 + distances) * np.exp(-distances)
    centering = np.eye(age_count) - 1 / age_count
    eigenvalues, eigenvectors = np.linalg.eigh(centering @ covariance @ centering)
    variances = eigenvalues[-component_count:]
    return eigenvectors[:, -component_count:] * np.sqrt(variances * age_count / variances.sum())


def make_age_model(max_age: int, alpha: float) -> minrisk.BasisClassifier:
    return minrisk.BasisClassifier(
        build_smooth_basis(max_age + 1),
        order=list(range(max_age + 1)),
        cost="absolute",
        alpha=alpha,
        penalize_intercept=True,
        tol=1e-2,
    )


def add_mirror_images(faces: np.ndarray, ages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([faces, faces[:, :, ::-1]]), np.tile(ages, 2)


def train_model(
    photo_directory: Path, table_path: Path, model_path: Path, encoding: str, skip_unusable: bool
) -> int:
    """Train and save a model, and return the exit status."""
    if not photo_directory.is_dir():
        raise NotADirectoryError(f"There is no directory {photo_directory}.")
    ages = {photo_directory / name: age for name, age in read_ages(table_path, encoding).items()}
    validate_output_path(model_path, [table_path, *ages])
    faces = crop_faces(list(ages))
    if not faces:
        raise ValueError(f"None of the photographs that {table_path} names is usable.")
    if len(faces) < len(ages) and not skip_unusable:
        raise ValueError(
            f"Unusable photographs: {len(ages) - len(faces)} of {len(ages)}. "
            "Replace them, or train without them with --skip-unusable."
        )
    images, y = add_mirror_images(np.stack(list(faces.values())), np.array([ages[path] for path in faces]))
    model = make_age_model(MAX_AGE, ALPHA_TIMES_ROW_COUNT / len(y))
    model.fit(LBPPyramid().fit_transform(images), y)
    minrisk.save(model, model_path)
    print_result(
        f"Saved {model_path}, trained on {len(faces)} of {len(ages)} photographs aged {y.min()} to {y.max()}."
    )
    return 0


def predict_ages(model_path: Path, photo_paths: list[Path]) -> int:
    """Print the age in each usable photograph, and return the exit status."""
    model = minrisk.load(model_path)
    faces = crop_faces(photo_paths)
    if faces:
        ages = model.predict(LBPPyramid().fit_transform(list(faces.values())))
        for path, age in zip(faces, ages, strict=True):
            print_result(f"{path}: {age}")
    return 0 if len(faces) == len(set(photo_paths)) else 1


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    train = commands.add_parser("train", help="train a model")
    train.add_argument("photo_directory", metavar="DIRECTORY", type=Path, help="the photographs")
    train.add_argument("table_path", metavar="TABLE", type=Path, help="a CSV, Parquet or Excel file")
    train.add_argument("model_path", metavar="MODEL", type=Path, help="the file to write")
    train.add_argument("--encoding", default="utf-8", help="the encoding of a CSV file (default: utf-8)")
    train.add_argument("--skip-unusable", action="store_true", help="skip photographs with no usable face")
    train.set_defaults(command=train_model)
    predict = commands.add_parser("predict", help="print the age in each photograph")
    predict.add_argument("model_path", metavar="MODEL", type=Path, help="the file that train wrote")
    predict.add_argument("photo_paths", metavar="PHOTO", type=Path, nargs="+")
    predict.set_defaults(command=predict_ages)
    return parser


def main(arguments: list[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        return command(**options)
    except (ImportError, OSError, ValueError) as error:
        print_diagnostic(f"Error: {error}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
