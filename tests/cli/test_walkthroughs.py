"""The shell blocks of docs/walkthroughs.md run, and their outputs are as the page says."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "walkthroughs.md").read_text("utf-8")
STATEMENT = re.compile(r"^(?P<command>[^\n]+?)(?: <<'END'\n(?P<input>.*?)^END)?$", re.MULTILINE | re.DOTALL)


def run_walkthrough(run_cli, title):
    block = re.search(rf"^## {title}.*?^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1]
    for statement in STATEMENT.finditer(block.replace("\\\n", "")):
        match shlex.split(statement["command"]):
            case ["python", "-"]:
                exec(statement["input"], {})
            case ["cat", ">", name]:
                Path(name).write_text(statement["input"])
            case ["minrisk", *arguments]:
                run_cli(*arguments)
            case words:
                pytest.fail(f"Unknown command: {words}")


def test_lending(run_cli):
    run_walkthrough(run_cli, "Lending")
    today, recession = (
        pd.read_csv(name)["prediction"].value_counts() for name in ["today.csv", "recession.csv"]
    )
    assert today["refer"] == 40
    assert recession["approve"] < today["approve"]


def test_triage(run_cli):
    run_walkthrough(run_cli, "Triage")
    ranks = (
        pd.read_csv("graded.csv").drop(columns=["patient", "pulse"]).map(["mild", "moderate", "severe"].index)
    )
    assert (ranks["prediction"][ranks["grade"] == 2] == 2).mean() >= 0.95
    assert ranks["grade"].between(ranks["lower"], ranks["upper"]).mean() == pytest.approx(0.9, abs=0.03)
