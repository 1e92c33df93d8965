import io
import json
import shutil
from typing import NamedTuple

import pandas as pd
import pytest
from cli_data import COSTS, FIT_ARGUMENTS, make_patients

from minrisk.cli import main
from minrisk.tables import delimited


class CommandResult(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str

    def parse_csv(self):
        return pd.read_csv(io.StringIO(self.stdout), dtype={"id": str}, keep_default_na=False)

    def parse_json(self):
        return json.loads(self.stdout)

    def split_lines(self):
        """Return the lines of standard output, with single spaces between the cells of tables."""
        return [" ".join(line.split()) for line in self.stdout.splitlines()]


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    """Return a directory with train.csv, test.csv, costs.csv and the fitted `model`."""
    directory = tmp_path_factory.mktemp("model")
    make_patients(150).to_csv(directory / "train.csv", index=False)
    make_patients(90, seed=1).to_csv(directory / "test.csv", index=False)
    COSTS.to_csv(directory / "costs.csv")
    paths = [directory / "train.csv", "--cost", directory / "costs.csv", "-o", directory / "model"]
    assert main(["fit", *FIT_ARGUMENTS, *map(str, paths)]) == 0
    return directory


@pytest.fixture
def run_cli(model_directory, tmp_path, monkeypatch, capfd):
    """Return a function that runs a command in a copy of `model_directory`, and checks its exit status."""
    shutil.copytree(model_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MINRISK_DEBUG", raising=False)

    def run(*arguments, exit_status=0):
        capfd.readouterr()
        result = CommandResult(main(arguments), *capfd.readouterr())
        assert result.exit_status == exit_status, result.stderr
        return result

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 512)
    monkeypatch.setattr(delimited, "MIN_BATCH_ROWS", 10)
