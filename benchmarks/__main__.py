"""Run the benchmarks, and print each section as a Markdown table."""

import argparse
import importlib
import platform
import shutil
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import minrisk
from benchmarks.comparison import print_comparisons

# Each section is a module with `run_benchmark`. The values are the distributions of its peers.
PEERS_BY_SECTION = {
    "command_line": ["pandas", "scikit-learn"],
    "decisions": ["mapie", "scipy"],
    "deployment": ["scikit-learn", "joblib", "onnxruntime"],
    "faces": ["scikit-image", "scikit-learn"],
    "kernels": ["scikit-learn", "scikit-learn-intelex", "skordinal", "cvxpy", "clarabel"],
    "latency": ["numpy", "scikit-learn"],
    "levels": [],
    "likelihood": ["scikit-learn", "skordinal"],
    "linear": ["scikit-learn", "rehline", "mord", "cvxpy", "clarabel"],
    "msvm": ["scikit-learn"],
    "scale": ["dask-glm", "dask"],
    "solvers": [],
    "statistics": ["formulaic"],
    "tuning": ["scikit-learn"],
}
# These run only if they are named, or if Rscript is installed.
R_SECTIONS = {"statistics"}


def get_version(distribution: str) -> str:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return "(not installed)"


def format_versions(distributions: Iterable[str]) -> str:
    return ", ".join(f"{name} {get_version(name)}" for name in distributions)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        choices=PEERS_BY_SECTION,
        metavar="SECTION",
        help="any of %(choices)s (default: all)",
    )
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    parser.add_argument("--quick", action="store_true", help="run fewer and smaller cases")
    options = parser.parse_args()
    dependencies = format_versions(["numpy", "scipy", "numba"])
    print(f"minrisk {minrisk.__version__}, Python {platform.python_version()}, {dependencies}")
    default_sections = [
        name for name in PEERS_BY_SECTION if name not in R_SECTIONS or shutil.which("Rscript")
    ]
    for section in options.sections or default_sections:
        print(f"\n### {section}\n", flush=True)
        if peers := PEERS_BY_SECTION[section]:
            print(f"Peers: {format_versions(peers)}\n", flush=True)
        module = importlib.import_module(f"benchmarks.{section}")
        print_comparisons(module.run_benchmark(options.data, options.quick))


if __name__ == "__main__":
    main()
