"""Model files: JSON and arrays in one archive, which loads without running any code.

The modules that need scikit-learn are imported on use, so that `minrisk show` can read a file without it.
"""

from typing import TYPE_CHECKING

from minrisk.modelfile.archive import ModelFileError, open_archive, write_archive
from minrisk.runtime.files import PathLike

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

__all__ = ["ModelFileError", "get_trusted_types", "load", "save"]

_OTHER_TRUSTED_TYPES = {
    "minrisk.runtime.portable_state.PandasRecord",
    "numpy.dtype",
    "pandas.Interval",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.model_selection._split.GroupKFold",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.model_selection._split.TimeSeriesSplit",
}


def save(model: BaseEstimator, path: PathLike) -> None:
    """Write a fitted model to a file, which changes only if the whole write succeeds.

    Parameters
    ----------
    model : estimator
        A fitted estimator or transformer of this package, or a `Pipeline` of them. A pipeline may also hold
        scikit-learn's `StandardScaler`, `MinMaxScaler`, `RobustScaler`, `MaxAbsScaler`, `SimpleImputer`,
        `OneHotEncoder`, `OrdinalEncoder` and `ColumnTransformer`. A cost function is stored as its matrix.
    path : str or path-like
        The file to write.

    Raises
    ------
    ModelFileError
        If the model holds a callable kernel, or any other estimator from another package.

    Examples
    --------
    >>> import minrisk
    >>> minrisk.save(minrisk.MORD().fit([[0], [1], [4], [5]], [1, 1, 2, 2]), "grades.minrisk")
    """
    from minrisk.estimators.steps import is_formula_model, list_steps
    from minrisk.modelfile.encode import encode_model
    from minrisk.modelfile.summary import summarize_model

    description, arrays = encode_model(model)
    # A formula model's summary includes its tests, which may be slow, so `show` computes it.
    summary = None if is_formula_model(list_steps(model)[-1]) else list(summarize_model(model))
    write_archive(path, description, arrays, summary)


def load(path: PathLike) -> BaseEstimator:
    """Read a model that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    estimator
        The fitted model.

    Raises
    ------
    ModelFileError
        If the file is damaged, not a model file, too large or too new.

    Examples
    --------
    >>> import minrisk
    >>> minrisk.save(minrisk.MORD().fit([[0], [1], [4], [5]], [1, 1, 2, 2]), "grades.minrisk")
    >>> minrisk.load("grades.minrisk").predict([[5]]).tolist()
    [2]
    """
    from minrisk.modelfile.decode import decode_model

    with open_archive(path) as archive:
        return decode_model(archive)


def get_trusted_types() -> list[str]:
    """Return the types that skops must trust to load this package's models. MLflow uses skops by default.

    Returns
    -------
    list of str
        The argument for `skops_trusted_types` of `mlflow.sklearn.log_model`, or `trusted` of `skops.io.load`.

    Examples
    --------
    >>> from minrisk.modelfile import get_trusted_types
    >>> "minrisk.estimators.mord.MORD" in get_trusted_types()
    True
    """
    from minrisk.modelfile.kinds import KINDS

    stored_classes = {kind.class_path for kind in KINDS.values() if kind.class_path.startswith("minrisk.")}
    return sorted(stored_classes | _OTHER_TRUSTED_TYPES)
