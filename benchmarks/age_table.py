"""Reproduce Table 3 of Antoniuk, Franc and Hlavac (2013) on UTKFace."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import sem
from sklearn.base import BaseEstimator

from benchmarks.comparison import print_markdown_row
from examples.age_from_photos import add_mirror_images, make_age_model
from minrisk import MORD, CrammerSinger, PiecewiseMORD
from minrisk.features import LBPPyramid
from minrisk.runtime.arrays import Array

MAX_AGE = 100
TEST_FOLD = 4
AGES = list(range(MAX_AGE + 1))
ERROR_LEVELS = [5, 10, 20, 30, 40, 50, 60, 70]
PAPER_ALPHAS = [1, 0.1, 0.01, 0.001]
PAPER_PARAMETERS = {"cost": "absolute", "tol": 1e-2, "penalize_intercept": True}


class Faces(NamedTuple):
    images: Array
    ages: Array


class FaceSplit(NamedTuple):
    train: Faces
    validation: Faces
    test: Faces


@dataclass(frozen=True)
class Method:
    """A row of the table: a model for each alpha, and a transformation of the training images and ages."""

    name: str
    make_model: Callable[[float], BaseEstimator]
    alphas: Sequence[float]
    preprocess: Callable[[Array, Array], tuple[Array, Array]] = Faces
    published_error: str = ""


def load_face_split(data_directory: Path, validation_fold: int = 3) -> FaceSplit:
    """Return a 60/20/20 split of five random folds that keep duplicates of an image together.

    The test fold is always the same, so that no choice of a model or a parameter depends on its faces.
    """
    with np.load(data_directory / "faces" / "utkface_30x20.npz") as archive:
        images = archive["images"]
        ages = np.minimum(archive["age"], MAX_AGE).astype(int)
        groups, group_indices = np.unique(archive["duplicate_group"], return_inverse=True)
    folds = (np.random.default_rng(0).permutation(len(groups)) * 5 // len(groups))[group_indices]
    is_validation = folds == validation_fold
    is_test = folds == TEST_FOLD
    masks = (~is_validation & ~is_test, is_validation, is_test)
    return FaceSplit(*(Faces(images[rows], ages[rows]) for rows in masks))


def bin_ages_by_decade(images: Array, ages: Array) -> tuple[Array, Array]:
    """Replace each age by the center of its bin: 5, 15, ..., 95."""
    return images, np.minimum(ages // 10, 9) * 10 + 5


def make_piecewise_model(alpha: float) -> PiecewiseMORD:
    return PiecewiseMORD(cuts=11, order=AGES, alpha=alpha, **PAPER_PARAMETERS)


METHODS = [
    Method(
        "CrammerSinger, ten bins",
        lambda alpha: CrammerSinger(alpha=alpha, **PAPER_PARAMETERS),
        PAPER_ALPHAS,
        bin_ages_by_decade,
        published_error="11.19",
    ),
    # MORD's intercepts grow as the square of the age, so a penalty on them would cause underfitting.
    Method(
        "MORD", lambda alpha: MORD(order=AGES, alpha=alpha, tol=1e-2), [3, 1, 0.3], published_error="14.53"
    ),
    Method("PiecewiseMORD, 11 cuts", make_piecewise_model, PAPER_ALPHAS, published_error="7.92"),
    Method(
        "CrammerSinger, all ages",
        lambda alpha: CrammerSinger(order=AGES, alpha=alpha, **PAPER_PARAMETERS),
        [0.003, 0.001, 0.0003],
    ),
    Method(
        "PiecewiseMORD, 11 cuts, mirrored", make_piecewise_model, [0.001, 0.0005, 0.00025], add_mirror_images
    ),
    Method(
        "Smooth basis, mirrored",
        lambda alpha: make_age_model(MAX_AGE, alpha),
        [0.002, 0.001, 0.0005],
        add_mirror_images,
    ),
]


def compute_test_errors(method: Method, split: FaceSplit) -> Array:
    """Return the absolute test errors of the model whose alpha has the lowest validation error."""
    pyramid = LBPPyramid()
    images, labels = method.preprocess(*split.train)
    X = pyramid.fit_transform(images)

    def compute_errors(model: BaseEstimator, faces: Faces) -> Array:
        return np.abs(model.predict(pyramid.transform(faces.images)) - faces.ages)

    models = (method.make_model(alpha).fit(X, labels) for alpha in method.alphas)
    best_model = min(models, key=lambda model: compute_errors(model, split.validation).mean())
    print(f"{method.name}: alpha = {best_model.alpha:g}, {best_model.result_.status}", file=sys.stderr)
    return compute_errors(best_model, split.test)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.age_table", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    data_directory = parser.parse_args().data
    split = load_face_split(data_directory)
    print_markdown_row("model", "MAE (s.e.)", "paper", *(f"≤ {level}" for level in ERROR_LEVELS))
    print("|---|" + "--:|" * (2 + len(ERROR_LEVELS)))
    for method in METHODS:
        errors = compute_test_errors(method, split)
        accuracies = (errors[:, None] <= ERROR_LEVELS).mean(axis=0)
        print_markdown_row(
            method.name,
            f"{errors.mean():.2f} ({sem(errors):.2f})",
            method.published_error,
            *(f"{100 * accuracy:.1f}" for accuracy in accuracies),
        )


if __name__ == "__main__":
    main()
