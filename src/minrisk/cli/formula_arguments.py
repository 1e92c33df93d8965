"""The options of `minrisk fit --formula`."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, fields

from minrisk.cli.errors import UsageError

# The destinations of the options that a formula excludes, with their spellings.
_SEARCH_OPTIONS = {
    "family": "--model",
    "time_limit": "--time-limit",
    "scheduler": "--scheduler",
    "group": "--group (unlike --cluster)",
    "time_column": "--time-column",
    "text": "--text",
    "increasing": "--increasing",
    "decreasing": "--decreasing",
    "max_rate": "--max-rate",
    "min_recall": "--min-recall",
    "confidence": "--confidence",
    "coverage": "--coverage",
}


@dataclass(frozen=True)
class FormulaOptions:
    """The model and the sampling design. Without `formula`, `fit` searches for a model."""

    formula: str | None = None
    nominal: str | None = None
    scale: str | None = None
    link: str | None = None
    threshold: str | None = None
    n_agq: int | None = None
    unordered: bool = False
    weight_type: str | None = None
    cluster: str | None = None
    strata: str | None = None
    population_size: str | None = None
    variance: str = "linearization"


def add_formula_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a statistical model in place of the search").add_argument
    add("--formula", metavar='"Y ~ A + B"', help="fit this model and print its summary; -o is then optional")
    add("--nominal", metavar="TERMS", help="terms whose effect differs between thresholds")
    add("--scale", metavar="TERMS", help="terms of the latent scale")
    add("--link", metavar="NAME", help="logit (the default), probit, cloglog, loglog or cauchit")
    add("--threshold", metavar="NAME", help="flexible (the default), equidistant or symmetric")
    add("--n-agq", metavar="COUNT", type=int, help="quadrature nodes for one random intercept (default: 1)")
    add("--unordered", action="store_true", help="fit a multinomial model even if the labels have an order")
    add("--weight-type", choices=["frequency", "sampling"], help="what --weight means for standard errors")
    add("--cluster", metavar="COL", help="the primary sampling unit, for cluster-robust standard errors")
    add("--strata", metavar="COL", help="the stratum of a survey design")
    add("--population-size", metavar="COL", help="the number of clusters in the stratum's population")
    add("--variance", choices=["linearization", "jackknife"], help="jackknife is better for few clusters")


def validate_fit_arguments(values: Mapping[str, object]) -> None:
    """Raise `UsageError` unless the parsed options of `fit` state either a formula or a search."""
    if "formula" in values:
        conflicts = [option for name, option in _SEARCH_OPTIONS.items() if name in values]
        problem = f"{conflicts[0]} is for a search, and --formula states the model" if conflicts else ""
    elif extra := [option.name for option in fields(FormulaOptions) if option.name in values]:
        problem = f"--{extra[0].replace('_', '-')} needs --formula"
    else:
        missing = [
            option
            for name, option in (("target", "--target"), ("output", "-o/--output"))
            if name not in values
        ]
        problem = f"The following arguments are required: {', '.join(missing)}" if missing else ""
    if problem:
        raise UsageError(f"{problem}.\nSee `minrisk fit --help`.")
