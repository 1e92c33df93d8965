"""Survey designs, and the two variance estimators under them: Taylor linearization and the jackknife."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from minrisk.inference.formula.columns import factorize_column
from minrisk.runtime.arrays import Array, SparseMatrix
from minrisk.runtime.messages import format_values

MAX_JACKKNIFE_CLUSTERS = 1000


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """Clusters that were sampled independently within strata. Without `cluster`, each row is one."""

    clusters: Array  # of each fitted row
    cluster_strata: Array
    sampling_fractions: Array  # of each stratum's clusters
    uses_jackknife: bool

    @classmethod
    def from_columns(
        cls,
        cluster: pd.Series | None,
        strata: pd.Series | None,
        population_size: pd.Series | None,
        is_fitted: Array,
        uses_jackknife: bool,
    ) -> Self:
        """Return the design of the sampled rows, of which the model uses those in the mask `is_fitted`.

        A cluster with no fitted row still counts, as in the estimation of a subpopulation.
        """
        row_strata, labels = (
            (np.zeros(len(is_fitted), int), [None]) if strata is None else factorize_column(strata)
        )
        identifiers = np.arange(len(is_fitted)) if cluster is None else factorize_column(cluster)[0]
        # The same identifier in two strata means two clusters.
        keys, clusters = np.unique(
            row_strata.astype(np.int64) * len(is_fitted) + identifiers, return_inverse=True
        )
        cluster_strata = keys // len(is_fitted)
        counts = np.bincount(cluster_strata)
        fractions = np.zeros(len(counts))
        if population_size is not None:
            fractions = counts / _read_population_sizes(population_size, row_strata, counts)
        is_single = (counts == 1) & (fractions < 1)
        if is_single.any() and strata is not None:
            raise ValueError(
                f"The strata {format_values(labels[index] for index in np.flatnonzero(is_single))} "
                f"of {_describe(strata)} have only one cluster each, so their variance is unknown. "
                "Merge each with a similar stratum."
            )
        design = cls(clusters[is_fitted], cluster_strata, fractions, uses_jackknife)
        if uses_jackknife and len(keys) > MAX_JACKKNIFE_CLUSTERS:
            raise ValueError(
                f'variance="jackknife" refits the model for each of {len(keys):,} clusters, and the limit is '
                f"{MAX_JACKKNIFE_CLUSTERS:,}. With so many, linearization is as accurate."
            )
        if design.cluster_count <= design.stratum_count:
            raise ValueError(
                f"The complete rows have only one cluster of {_describe(cluster)} in each stratum, "
                "which leaves no degrees of freedom for standard errors."
            )
        return design

    @property
    def cluster_count(self) -> int:
        return len(np.unique(self.clusters))

    @property
    def stratum_count(self) -> int:
        return len(np.unique(self.cluster_strata[self.clusters]))

    def iterate_replicates(self) -> Iterator[tuple[Array, float]]:
        """Yield, for each deleted cluster, the factors of the rows' weights and of the squared deviation."""
        counts = np.bincount(self.cluster_strata)
        row_strata = self.cluster_strata[self.clusters]
        for cluster, stratum in enumerate(self.cluster_strata):
            if self.sampling_fractions[stratum] < 1:
                kept_fraction = 1 - 1 / counts[stratum]
                factors = np.where(row_strata == stratum, 1 / kept_fraction, 1) * (self.clusters != cluster)
                yield factors, kept_fraction * (1 - self.sampling_fractions[stratum])

    def compute_total_covariance(self, scores: SparseMatrix) -> Array:
        """Return the covariance of the column sums of `scores`, which has a row for each fitted row."""
        counts = np.bincount(self.cluster_strata)
        factors = (1 - self.sampling_fractions) * counts / np.maximum(counts - 1, 1)
        cluster_totals = _sum_rows(scores, self.clusters, len(self.cluster_strata))
        stratum_totals = _sum_rows(cluster_totals, self.cluster_strata, len(counts))
        squares = cluster_totals.T @ sp.diags_array(factors[self.cluster_strata]) @ cluster_totals
        return (squares - stratum_totals.T @ sp.diags_array(factors / counts) @ stratum_totals).toarray()


def _sum_rows(matrix: SparseMatrix, groups: Array, group_count: int) -> SparseMatrix:
    rows = np.arange(len(groups))
    return sp.csr_array((np.ones(len(rows)), (groups, rows)), shape=(group_count, len(rows))) @ matrix


def _describe(column: pd.Series | None) -> str:
    return "the design" if column is None or column.name is None else repr(column.name)


def _read_population_sizes(column: pd.Series, row_strata: Array, sample_sizes: Array) -> Array:
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64)
    sizes = np.empty(len(sample_sizes))
    sizes[row_strata] = values
    if not ((sizes[row_strata] == values).all() and (sizes >= sample_sizes).all()):
        raise ValueError(
            "population_size must be the number of clusters in the population of each row's stratum: "
            "the same throughout a stratum, and at least the number sampled."
        )
    return sizes
