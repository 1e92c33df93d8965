"""The relation of a model's feature to a raw column."""

from typing import NamedTuple


class Feature(NamedTuple):
    """A feature whose value is (x - center) / scale. x is the raw `column`, or else its `term`."""

    column: str
    term: str = ""  # such as "= Oslo" or "is missing"
    center: float = 0.0
    scale: float = 1.0
    is_ngram: bool = False

    @property
    def name(self) -> str:
        return f"{self.column} {self.term}".rstrip()

    def rescale(self, center: float, scale: float) -> Feature:
        """Return the feature (value - center) / scale."""
        return self._replace(center=self.center + center * self.scale, scale=self.scale * scale)
