"""The description of a class that a model file may name."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from minrisk.modelfile.validation import State


@dataclass(frozen=True)
class Kind:
    """A stored class. Its module is imported only when a file names it."""

    class_path: str

    def load_class(self) -> type:
        module_name, _, class_name = self.class_path.rpartition(".")
        return vars(import_module(module_name))[class_name]


@dataclass(frozen=True)
class EstimatorKind(Kind):
    """An estimator, stored as its parameters, its attributes that end in "_", and its `private_attributes`.

    `validate(parameters, fitted)` raises `ValueError` or `KeyError` unless the fitted attributes are complete
    and consistent, and returns those to use. It runs on saving and on loading.
    `migrate(parameters, fitted)` returns the current form of both, for a version 1 file.
    """

    validate: Callable[[State, State], State] | None = None
    migrate: Callable[[State, State], tuple[State, State]] | None = None
    private_attributes: tuple[str, ...] = ()

    def is_stored(self, name: str) -> bool:
        """Return whether the attribute `name` is a part of the fitted state."""
        return (name.endswith("_") and not name.startswith("_")) or name in self.private_attributes


@dataclass(frozen=True)
class RecordKind(Kind):
    """A frozen dataclass, stored as its fields.

    `validate(fields)` raises unless they are consistent. `migrate(fields)` returns their current form, for a
    version 1 file.
    """

    validate: Callable[[State], None] | None = None
    migrate: Callable[[State], State] | None = None
