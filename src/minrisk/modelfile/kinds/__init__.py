"""The fixed list of classes that a model file may name.

A kind's name is part of the format and never changes. If a class moves, change its `class_path`.
"""

from minrisk.modelfile.kinds import estimators, inference, preprocessing, scikit_learn, search
from minrisk.modelfile.kinds.base import Kind

KINDS: dict[str, Kind] = (
    estimators.KINDS | inference.KINDS | preprocessing.KINDS | scikit_learn.KINDS | search.KINDS
)
_NAMES_BY_CLASS_PATH = {kind.class_path: name for name, kind in KINDS.items()}


def find_kind_name(value: object) -> str | None:
    """Return the kind of `value`, if its exact class is listed. A subclass may behave differently."""
    module_name = type(value).__module__.partition("._")[0]  # scikit-learn's private modules may move.
    return _NAMES_BY_CLASS_PATH.get(f"{module_name}.{type(value).__qualname__}")
