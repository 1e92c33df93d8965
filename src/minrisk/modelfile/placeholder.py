"""The placeholder for a parameter that only fitting uses, and that a model file cannot store."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NotStored:
    """Replaces a splitter, a scorer or a random generator. Set the parameter again before another fit."""

    was: str  # the class name of the original value

    def __repr__(self) -> str:
        return f"<a {self.was}, which the model file did not store>"
