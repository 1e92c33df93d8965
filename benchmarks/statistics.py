"""The formula models beside R's `ordinal`, from the data frame to standard errors.

It needs `Rscript` on the PATH, with the package `ordinal`. Both sides run on one thread, start from a data
frame whose categorical columns are factors, and are measured in CPU seconds.
"""

import math
import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.comparison import Comparison
from benchmarks.datasets import load_table
from benchmarks.timing import Measurement, measure
from minrisk import CumulativeLinkModel

RATING_TERMS = "service + studage + lectage"
HEALTH_TERMS = "BMI + SleepTime + AgeCategory + Race + Diabetic + AlcoholDrinking + PhysicalActivity"
HEALTH_FACTORS = "Sex + Smoking"

R_PROGRAM = """
suppressMessages(library(ordinal))
data <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
data$y <- ordered(data$y)
for (name in intersect(c("s", "d"), names(data))) data[[name]] <- factor(data[[name]])
times <- system.time({{fit <- {call}; errors <- sqrt(diag(vcov(fit)))}})
cat(sprintf("%.17g", c(times[["user.self"]] + times[["sys.self"]], logLik(fit))))
"""


class Job(NamedTuple):
    name: str
    data: pd.DataFrame
    formula: str
    nominal: str | None = None
    scale: str | None = None
    runs_in_r: bool = True

    @property
    def r_function(self) -> str:
        return "clmm" if "|" in self.formula else "clm"


def list_jobs(data_directory: Path, quick: bool) -> list[Job]:
    features, labels, _ = load_table(data_directory, "ordinal/insteval")
    ratings = features.assign(y=labels)
    features_health, labels, order = load_table(data_directory, "ordinal/brfss2020_health")
    health = features_health.astype(
        dict.fromkeys(features_health.select_dtypes(exclude="number"), "category")
    )
    health = health.assign(y=labels.map(order.index))[: 20_000 if quick else None]
    one_factor = f"y ~ {RATING_TERMS} + (1 | d)"
    crossed = f"y ~ {RATING_TERMS} + (1 | s) + (1 | d)"
    one_factor_students, crossed_students = (30, 20) if quick else (300, 100)
    jobs = [
        Job("insteval, (1 \\| d)", ratings[features["s"] <= one_factor_students], one_factor),
        Job("insteval, (1 \\| d)", ratings, one_factor, runs_in_r=False),
        Job("insteval, (1 \\| s) + (1 \\| d)", ratings[features["s"] <= crossed_students], crossed),
        Job("insteval, (1 \\| s) + (1 \\| d)", ratings, crossed, runs_in_r=False),
        Job("brfss2020_health, two nominal factors", health, f"y ~ {HEALTH_TERMS}", nominal=HEALTH_FACTORS),
        Job(
            "brfss2020_health, two scale factors",
            health,
            f"y ~ {HEALTH_TERMS} + {HEALTH_FACTORS}",
            scale=HEALTH_FACTORS,
        ),
        Job("brfss2020_health, all nominal", health, "y ~ 1", nominal=f"{HEALTH_TERMS} + {HEALTH_FACTORS}"),
    ]
    return [job for job in jobs if job.runs_in_r or not quick]


def measure_minrisk(job: Job) -> Measurement[float]:
    """Return the least CPU time of a few fits, and the log-likelihood."""
    durations = []

    def fit(data: pd.DataFrame) -> float:
        start = time.process_time()
        model = CumulativeLinkModel(job.formula, nominal=job.nominal, scale=job.scale).fit(data)
        assert model.standard_errors_.notna().all()
        durations.append(time.process_time() - start)
        return model.log_likelihood_

    measurement = measure(lambda: fit(job.data), max_repeats=4, time_budget=5)
    return replace(measurement, seconds=min(durations))


def measure_r(job: Job) -> Measurement[float]:
    """Return the CPU time of one fit, and the log-likelihood."""
    arguments = [job.formula, "data = data"]
    arguments += [
        f"{name} = ~ {terms}" for name, terms in (("nominal", job.nominal), ("scale", job.scale)) if terms
    ]
    program = R_PROGRAM.format(call=f"{job.r_function}({', '.join(arguments)})")
    with tempfile.TemporaryDirectory() as directory:
        data_path = Path(directory, "data.csv")
        job.data.to_csv(data_path, index=False)
        output = subprocess.run(
            ["Rscript", "-", data_path],
            input=program,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout
    seconds, log_likelihood = map(float, output.split())
    return Measurement(seconds, log_likelihood)


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    comparisons = []
    for job in list_jobs(data_directory, quick):
        minrisk_run = measure_minrisk(job)
        r_run = measure_r(job) if job.runs_in_r else Measurement(math.nan, math.nan)
        r_result = (
            f"R's {r_run.result:.3f}" if job.runs_in_r else f"R not run; {minrisk_run.peak_megabytes:.0f} MB"
        )
        note = f"log-likelihood {minrisk_run.result:.3f}; {r_result}"
        comparisons.append(
            Comparison(f"{job.name}, {len(job.data):,} rows", job.r_function, minrisk_run, r_run, note)
        )
    return comparisons
