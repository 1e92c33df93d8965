from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest

from minrisk.cli.options import OPTIONS_BY_COMMAND
from minrisk.cli.parser import build_parser


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv --target grade -o m", "no file absent.csv"),
        ("fit train.csv --target grad -o m", "no column 'grad'"),
        ("fit train.csv --target grade -o train.csv", "overwrite an input"),
        ("fit train.csv --target grade -o test.csv", "would replace"),
        ("fit absent.csv --target grade -o nowhere/m", "no directory"),
        ("fit train.csv --target grade --model mrod -o model", "Unknown --model 'mrod'"),
        ("fit train.csv --target grade --model mord -o model", "--order None,bad,mild"),
        ("fit train.csv --target grade --under 3 -o model", "--order None,bad,mild"),
        ("fit train.csv --target grade --order None,mild -o model", "has 'bad'"),
        ("fit train.csv --target grade --order a,b,a -o model", "twice"),
        ("fit train.csv --target grade --cost cost.csv -o model", "neither a file nor"),
        ("fit train.csv --target grade --cost squared --over 2 -o model", "not both"),
        ("fit train.csv --target grade --priors bad:1,mild:2 -o model", "should read like"),
        ("fit train.csv --target grade --priors bad=1,good=2 -o model", "names 'good'"),
        ("fit train.csv --target grade --priors bad=1,mild=2 -o model", "['None']"),
        ("fit train.csv --target grade --weight city -o model", "should hold numbers"),
        ("fit train.csv --target grade --time-limit 0 -o model", "--time-limit"),
        ("fit train.csv --target grade --scheduler unused -o model", "needs a Parquet file"),
        ("fit train.csv --target dose -o model", "measurement"),
        ("fit train.csv --target id -o model", "is it an id"),
        ("predict train.csv model", "train.csv"),
        ("predict absent test.csv", "no model file"),
        ("predict model costs.csv -o out.csv", "lacks 'dose', 'city'"),
        ("predict model test.csv -o test.csv", "overwrite an input"),
        ("predict model test.csv -o model", "overwrite an input"),
        ("predict model . -o out.parquet", "would change the input"),
        ("predict model test.csv -o out.sav", ".parquet or .xlsx"),
        ("evaluate model test.csv --report test.csv", "overwrite an input"),
        ("evaluate model test.csv --target city", "should hold one of 'None', 'mild', 'bad'"),
        ("show costs.csv", "costs.csv"),
    ],
)
def test_failure_is_short_and_changes_no_file(run_cli, command, message):
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    _, stdout, stderr = run_cli(*command.split(), exit_status=1)
    assert stdout == ""
    assert stderr.startswith("Error: ")
    assert message in stderr
    assert len(stderr.splitlines()) <= 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents


@pytest.mark.parametrize(
    ("command", "message"),
    [("fit train.csv -o m", "required: --target"), ("teach", "invalid choice: 'teach'")],
)
def test_usage_error(run_cli, command, message):
    assert message in run_cli(*command.split(), exit_status=2).stderr


def list_option_names(options_type):
    groups = (
        list_option_names(each.type) if is_dataclass(each.type) else [each.name]
        for each in fields(options_type)
    )
    return [name for group in groups for name in group]


@pytest.mark.parametrize(
    "command",
    [
        "fit a --target a -o a --order a --cost a --over 1 --under 1 --priors a --positions rank --weight a "
        "--ignore a --category a --model a --time-limit 1 --scheduler a --formula a --nominal a --scale a "
        "--link a --threshold a --n-agq 1 --unordered --weight-type sampling --cluster a --strata a "
        "--max-rate a --min-recall a --confidence 1 --coverage 1 --group a --time-column a "
        "--text a --increasing a --decreasing a "
        "--population-size a --variance jackknife",
        "predict a a -o a --details --verbatim --reasons 1 --max-count a "
        "--cost a --over 1 --under 1 --priors a",
        "evaluate a a --cost a --over 1 --under 1 --priors a --json --report a --target a --weight a "
        "--title a --unit a --baseline a --by a --group a",
    ],
)
def test_arguments_and_option_fields_have_the_same_names(command):
    arguments = f"{command} --encoding a --sheet a --decimal . --day-first --literal-quotes".split()
    values = vars(build_parser().parse_args(arguments))
    if values["command"] == "evaluate":  # --no-group excludes --group.
        values |= vars(build_parser().parse_args(["evaluate", "a", "a", "--no-group"]))
    assert sorted(list_option_names(OPTIONS_BY_COMMAND[values.pop("command")])) == sorted(values)
