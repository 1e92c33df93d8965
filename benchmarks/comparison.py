"""The result of one benchmark case, and its Markdown table."""

import math
import statistics
from collections.abc import Sequence

from benchmarks.timing import Measurement


class Comparison:
    """One job, run by minrisk and by a peer to the same accuracy.

    Each run is a measurement or a time in seconds. The ratios of one `group` also get a geometric mean.
    """

    def __init__(
        self,
        job: str,
        peer: str,
        minrisk_run: Measurement[object] | float,
        peer_run: Measurement[object] | float,
        note: str = "",
        group: str = "",
    ) -> None:
        self.job = job
        self.peer = peer
        self.minrisk_run = _to_measurement(minrisk_run)
        self.peer_run = _to_measurement(peer_run)
        self.note = note
        self.group = group

    @property
    def ratio(self) -> float:
        """The peer's time divided by minrisk's."""
        return self.peer_run.seconds / self.minrisk_run.seconds


def print_comparisons(comparisons: Sequence[Comparison]) -> None:
    """Print a Markdown table with a row for each comparison, then one for each group."""
    print("| job | peer | minrisk (s) | peer (s) | ratio | MB (peer's) | note |")
    print("|---|---|--:|--:|--:|--:|---|")
    for comparison in comparisons:
        print_markdown_row(
            comparison.job,
            comparison.peer,
            f"{comparison.minrisk_run.seconds:.3g}",
            f"{comparison.peer_run.seconds:.3g}",
            f"{comparison.ratio:.2f}",
            _format_memory(comparison),
            comparison.note,
        )
    for group in dict.fromkeys(comparison.group for comparison in comparisons if comparison.group):
        ratios = [comparison.ratio for comparison in comparisons if comparison.group == group]
        mean_ratio = statistics.geometric_mean(ratios)
        print(f"| **{group}** | | | | **{mean_ratio:.2f}** | | geometric mean; worst {min(ratios):.2f} |")


def print_markdown_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _to_measurement(run: Measurement[object] | float) -> Measurement[object]:
    return run if isinstance(run, Measurement) else Measurement(run, None)


def _format_memory(comparison: Comparison) -> str:
    minrisk_megabytes = comparison.minrisk_run.peak_megabytes
    peer_megabytes = comparison.peer_run.peak_megabytes
    if math.isnan(minrisk_megabytes) or math.isnan(peer_megabytes):
        return ""
    return f"{minrisk_megabytes:.0f} ({peer_megabytes:.0f})"
