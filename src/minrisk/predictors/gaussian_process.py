"""The predictor of a Gaussian process with the Matern 3/2 kernel, (1 + r) exp(-r) at the distance r."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from minrisk.predictors.additive import BATCH_ENTRIES, AdditiveMap
from minrisk.predictors.base import OutputLayer
from minrisk.runtime.arrays import FloatArray, Matrix


@dataclass(frozen=True, eq=False)
class GaussianProcessPredictor:
    """raw = k(embedding(X), centers) @ coef + intercept"""

    embedding: AdditiveMap
    centers: FloatArray  # (n_centers, n_dimensions)
    coef: FloatArray  # (n_centers, n_outputs)
    intercept: FloatArray
    output: OutputLayer

    def predict_raw(self, X: Matrix) -> FloatArray:
        return predict_scores(X, self.embedding, self.centers, self.coef) + self.intercept


def predict_scores(X: Matrix, embedding: AdditiveMap, centers: FloatArray, coef: FloatArray) -> FloatArray:
    """Return `k(embedding(X), centers) @ coef`, with one batch of kernel values in memory."""
    scores = np.empty((X.shape[0], coef.shape[1]))
    for rows in gen_batches(len(scores), 2 * BATCH_ENTRIES // len(centers) + 1):
        scores[rows] = compute_kernel(embedding.transform(X[rows]), centers) @ coef
    return scores


def compute_distances(points: FloatArray, centers: FloatArray) -> FloatArray:
    """Return the Euclidean distance of each point from each center."""
    squares = -2 * points @ centers.T
    squares += np.einsum("ij,ij->i", points, points)[:, None]
    squares += np.einsum("ij,ij->i", centers, centers)
    return np.sqrt(np.abs(squares, out=squares), out=squares)  # Rounding can make a 0 slightly negative.


def compute_kernel(points: FloatArray, centers: FloatArray) -> FloatArray:
    """Return the kernel value of each point with each center."""
    distances = compute_distances(points, centers)
    values = np.negative(distances)
    np.exp(values, out=values)
    distances += 1
    values *= distances
    return values
