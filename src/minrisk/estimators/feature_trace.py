"""The raw column behind each feature that a pipeline's transformers produce."""

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from minrisk.estimators.feature import Feature
from minrisk.preprocessing.column_encoders import NumberEncoder
from minrisk.preprocessing.table_encoder import TableEncoder


def trace_features(steps: Sequence[BaseEstimator]) -> list[Feature] | None:
    """Return the features that the last of `steps` receives, or None if a step before it is not known."""
    first = vars(steps[0])
    features = list_numbered_features(first.get("n_features_in_", 0))
    if "feature_names_in_" in first:
        features = [Feature(str(name)) for name in first["feature_names_in_"]]
    outputs = _trace_steps(steps[:-1], features)
    return outputs if outputs and len(outputs) == steps[-1].n_features_in_ else None


def list_numbered_features(count: int) -> list[Feature]:
    """Return the features x0, x1, ..."""
    return [Feature(f"x{index}") for index in range(count)]


def _trace_steps(steps: Sequence[BaseEstimator], features: list[Feature] | None) -> list[Feature] | None:
    for step in steps:
        features = None if features is None else _trace_step(step, features)
    return features


def _trace_step(step: BaseEstimator, features: list[Feature]) -> list[Feature] | None:
    """Return the output of `step`, or None if it is not a known transformer."""
    if isinstance(step, TableEncoder):
        return _trace_table_encoder(step)
    from minrisk.estimators.scikit_learn_steps import trace_transformer  # It imports much of scikit-learn.

    return trace_transformer(step, features, _trace_steps)


def _trace_table_encoder(encoder: TableEncoder) -> list[Feature]:
    features: list[Feature] = []
    for column in encoder.columns_:
        terms = [name.removeprefix(column.name).strip() for name in column.get_feature_names(encoder.output)]
        if column.kind == "text":
            features += [
                Feature(column.name, f"TF-IDF of {term.removeprefix('has ')}", is_ngram=True)
                for term in terms
            ]
            continue
        start = len(features)
        features += [
            Feature(column.name, f"= {term[1:]}" if term.startswith("=") else term) for term in terms
        ]
        if isinstance(column, NumberEncoder) and encoder.output == "onehot":
            features[start] = features[start].rescale(column.mean, column.scale)
    return features
