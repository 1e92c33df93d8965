"""The state of an estimator in a form that skops, which is MLflow's default format, can store.

skops reads `__getstate__` directly. It cannot store pandas objects, and every other type must be trusted.
"""

import copyreg
import dataclasses
from collections.abc import Hashable
from typing import SupportsIndex

from sklearn.base import BaseEstimator

from minrisk.runtime.arrays import Array

_MARKER = "_is_portable"


@dataclasses.dataclass(frozen=True)
class PandasRecord:
    """A DataFrame, or a Series if `names` is None, or an Index if `columns` is None too."""

    index: list[Hashable]
    columns: list[Array] | None = None
    names: list[Hashable] | None = None

    def restore(self) -> object:
        """Return the pandas object."""
        import pandas as pd

        index = pd.Index(self.index)
        if self.columns is None:
            return index
        if self.names is None:
            return pd.Series(self.columns[0], index)
        return pd.DataFrame(dict(enumerate(self.columns)), index).set_axis(self.names, axis="columns")


class PortableEstimator(BaseEstimator):
    """An estimator that skops can store. `pickle` and `copy` keep its state as it is."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return vars(copyreg)["__newobj__"], (type(self),), super().__getstate__()

    def __getstate__(self) -> dict[str, object]:
        # A formula model's training rows are left out, as they are in a model file.
        state = {name: value for name, value in super().__getstate__().items() if name != "_training_set"}
        return {name: _make_portable(value) for name, value in state.items()} | {_MARKER: True}

    def __setstate__(self, state: dict[str, object]) -> None:
        if _MARKER in state:
            state = {name: _restore(value) for name, value in state.items() if name != _MARKER}
        super().__setstate__(state)


def _make_portable(value: object) -> object:
    if type(value) is dict:
        return {key: _make_portable(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_make_portable, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type | BaseEstimator):
        # A copy has no cached properties.
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        return dataclasses.replace(value, **{name: _make_portable(getattr(value, name)) for name in fields})
    return _convert_pandas(value)


def _convert_pandas(value: object) -> object:
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        columns = [column.to_numpy() for _, column in value.items()]
        return PandasRecord(value.index.tolist(), columns, value.columns.tolist())
    if isinstance(value, pd.Series):
        return PandasRecord(value.index.tolist(), [value.to_numpy()])
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return PandasRecord(value.tolist())
    return value


def _restore(value: object) -> object:
    if type(value) is dict:
        return {key: _restore(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_restore, value))
    return value.restore() if isinstance(value, PandasRecord) else value
