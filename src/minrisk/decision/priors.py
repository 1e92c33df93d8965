"""Maximum-likelihood estimation of class priors from unlabeled rows."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from minrisk.runtime.arrays import Array
from minrisk.runtime.messages import warn_user

EM_TOLERANCE = 1e-8
MAX_EM_ITERATIONS = 10_000


def estimate_class_priors(probabilities: Array, training_priors: Array, weights: Array) -> Array:
    """Return the priors of maximum likelihood, by EM. `probabilities` reflect `training_priors`."""
    likelihood_ratios = probabilities / np.where(training_priors > 0, training_priors, np.inf)
    weights = weights / weights.sum()

    def run_em_step(priors: Array) -> Array:
        return priors * ((weights / np.maximum(likelihood_ratios @ priors, 1e-300)) @ likelihood_ratios)

    def compute_log_likelihood(priors: Array) -> float:
        return float(weights @ np.log(np.maximum(likelihood_ratios @ priors, 1e-300)))

    def extrapolate(start: Array, first: Array, second: Array) -> Array:
        """Accelerate two EM steps by SQUAREM, as plain EM converges slowly where the classes overlap."""
        velocity = first - start
        acceleration = second - 2 * first + start
        step = np.linalg.norm(velocity) / max(float(np.linalg.norm(acceleration)), 1e-12)
        while step > 1:
            candidate = start + 2 * step * velocity + step**2 * acceleration
            if (candidate >= second / 100).all():
                candidate = run_em_step(candidate)
                if compute_log_likelihood(candidate) > compute_log_likelihood(second):
                    return candidate
            step /= 2
        return second

    priors = training_priors
    for _ in range(MAX_EM_ITERATIONS):
        updated = run_em_step(priors)
        # By concavity, the largest relative increase bounds the remaining gain in log-likelihood.
        if (updated - priors <= EM_TOLERANCE * priors).all():
            return updated / updated.sum()
        priors = extrapolate(priors, updated, run_em_step(updated))
    warn_user(
        "The estimate of the priors did not converge: the model barely separates the classes.",
        ConvergenceWarning,
    )
    return priors / priors.sum()
