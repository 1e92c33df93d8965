"""The face descriptor against scikit-image's, and a fit on it against ridge regression."""

from functools import partial
from pathlib import Path

import numpy as np
from skimage.feature import local_binary_pattern
from sklearn.linear_model import Ridge

from benchmarks.age_table import Faces, load_face_split
from benchmarks.comparison import Comparison
from benchmarks.timing import measure, measure_interleaved
from minrisk import PiecewiseMORD
from minrisk.features import LBPPyramid
from minrisk.runtime.arrays import Array


def compare_descriptors(images: Array) -> Comparison:
    pyramid = LBPPyramid().fit(images)
    levels = [images]
    while len(levels) < pyramid.n_levels_:
        height, width = np.array(levels[-1].shape[1:]) // 2
        blocks = levels[-1][:, : 2 * height, : 2 * width].reshape(-1, height, 2, width, 2)
        levels.append(blocks.sum(axis=(2, 4), dtype=np.uint16))
    minrisk_run = measure(lambda: pyramid.transform(images))
    peer_run = measure(
        lambda: [local_binary_pattern(image, 8, 1) for level in levels for image in level], time_budget=3
    )
    note = "the peer is timed on the codes alone, without downsampling or building the matrix"
    return Comparison(f"LBPPyramid, {len(images):,} faces", "scikit-image", minrisk_run, peer_run, note)


def compare_with_ridge(train: Faces, test: Faces) -> Comparison:
    pyramid = LBPPyramid()
    X = pyramid.fit_transform(train.images)
    X_test = pyramid.transform(test.images)
    model = PiecewiseMORD(cuts=11, alpha=1e-3, tol=1e-2)
    model.fit(X, train.ages)  # loads the compiled code
    jobs = [partial(estimator.fit, X, train.ages) for estimator in (model, Ridge(alpha=1000))]
    runs = measure_interleaved(jobs, time_budget=10)
    minrisk_error, peer_error = (np.abs(run.result.predict(X_test) - test.ages).mean() for run in runs)
    megabytes = (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes) / 1e6
    note = f"test MAE {minrisk_error:.2f} against {peer_error:.2f}; the matrix takes {megabytes:.0f} MB"
    return Comparison(f"PiecewiseMORD(cuts=11), {X.shape[0]:,} x {X.shape[1]:,}", "Ridge", *runs, note)


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    # The solver's constants and alpha were chosen with the default validation fold.
    split = load_face_split(data_directory, validation_fold=0)
    fit_comparison = compare_with_ridge(split.train, split.test)
    return [compare_descriptors(split.train.images[::4] if quick else split.train.images), fit_comparison]
