import time

import numpy as np
import pytest

from minrisk.auto import fold_plan
from minrisk.auto.fitting import fit_best_model
from minrisk.learners.convex import ConvexLearner
from minrisk.runtime.context import FitContext


@pytest.fixture(scope="module")
def noisy_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2200, 4))
    return X, X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=len(X)) > 0


def test_a_slow_refit_is_replaced_by_a_fold_model(make_classifier, noisy_rows, monkeypatch):
    X, y = noisy_rows
    fit = ConvexLearner.fit
    expired = FitContext(deadline=time.monotonic())
    monkeypatch.setattr(ConvexLearner, "fit", lambda learner, data, context: fit(learner, data, expired))
    model = make_classifier(models=["multinomial-logistic"]).fit(X[:200], y[:200])
    assert model.model_.result_.status == "optimal"
    assert any("fewer than all 200 rows for multinomial-logistic (160)" in note for note in model.notes_)
    assert -model.score(X[200:], y[200:]) < 0.35


def test_promotion_reaches_all_the_rows_when_time_allows(make_classifier, noisy_rows, monkeypatch):
    X, y = noisy_rows
    single_stage = make_classifier(models=["multinomial-logistic"]).fit(X, y)
    monkeypatch.setattr(fold_plan, "SAMPLES_PER_SECOND", 0)
    monkeypatch.setattr(fold_plan, "MIN_SAMPLE_BUDGET", 100)
    monkeypatch.setattr(fold_plan, "MIN_STAGE_SAMPLES", 10)
    outcome = fit_best_model(make_classifier(models=["multinomial-logistic"], time_limit=1000), X, y)
    assert outcome.trial.row_count > 400
    assert not any("limit" in note for note in outcome.notes)
    np.testing.assert_allclose(outcome.attributes["model_"].coef_, single_stage.model_.coef_, atol=0.1)
