"""The training rows of a formula model, as numbers."""

from dataclasses import dataclass, replace

import scipy.sparse as sp

from minrisk.inference.design import Column, Design
from minrisk.inference.families import Family
from minrisk.inference.survey import SurveyDesign
from minrisk.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Everything that a fit needs. Tests and profile intervals refit it under restrictions."""

    family: Family
    design: Design
    columns: list[Column]  # the location, nominal and scale columns, in that order
    codes: Array  # each row's index in `family.labels`
    weights: Array  # positive frequencies, or sampling weights with a mean of 1
    survey: SurveyDesign | None
    max_iter: int

    def copy_terms(self, terms: list[str], part: str) -> TrainingSet:
        """Return a copy in which the location `terms` are also terms of `part`, "nominal" or "scale"."""
        indices = [
            index
            for index, column in enumerate(self.columns)
            if column.part == "location" and column.term in terms
        ]
        copied = self.design.location[:, indices]
        if part == "nominal":
            design = replace(self.design, nominal=sp.hstack([self.design.nominal, copied], format="csr"))
        else:
            design = replace(self.design, scale=sp.hstack([self.design.scale, copied], format="csr"))
        columns = [*self.columns, *(self.columns[index]._replace(part=part) for index in indices)]
        columns.sort(key=lambda column: ("location", "nominal", "scale").index(column.part))
        return replace(self, design=design, columns=columns)
