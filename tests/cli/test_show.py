import json
import zipfile

from cli_data import make_patients

from minrisk.cli.terminal import print_table


def test_show_prints_the_labels_costs_schema_and_candidates(run_cli):
    lines = run_cli("show", "model").split_lines()
    expected = {
        "labels None < mild < bad",
        "bad 9 3 0",
        "dose number decimal point",
        "city category 'Lima', 'Oslo', 'Pune'",
    }
    assert expected <= set(lines)
    assert any(line.startswith("* ordinal-logistic") for line in lines)
    assert any("Left out 'id'" in line for line in lines)


def test_names_from_a_file_are_printed_as_text(run_cli):
    table = (
        make_patients(60).rename(columns={"dose": "\x1b[2J[red]dose:smile:"}).replace("bad", "\x1b]0;bad\x07")
    )
    table.to_csv("odd.csv", index=False)
    results = [
        run_cli("fit", "odd.csv", "--target", "grade", "--model", "multinomial-logistic", "-o", "m"),
        run_cli("show", "m"),
        run_cli("evaluate", "m", "odd.csv"),
        run_cli("predict", "m", "test.csv", exit_status=1),
    ]
    assert r"\x1b[2J[red]dose:smile:" in results[1].stdout
    assert not any("\x1b" in result.stdout + result.stderr for result in results)


def test_table_is_aligned_and_never_wrapped(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "dumb")
    print_table([("東京", 1.5, "x" * 200), ("a\nb", 1234.5, float("nan"))], right_aligned=[1])
    assert capsys.readouterr().out == f"  東京    1.5  {'x' * 200}\n  a b   1,234\n"


def test_show_prints_the_same_from_the_stored_summary_and_from_the_model(run_cli):
    expected = run_cli("show", "model").stdout
    with zipfile.ZipFile("model") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["minrisk.json"])
    del manifest["summary"]
    with zipfile.ZipFile("model", "w") as archive:
        for name, content in (members | {"minrisk.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    assert run_cli("show", "model").stdout == expected


def test_show_refuses_a_file_with_a_damaged_array(run_cli, tmp_path):
    content = (tmp_path / "model").read_bytes()
    (tmp_path / "model").write_bytes(content.replace(b"NUMPY", b"NUMPX", 1))
    assert "damaged" in run_cli("show", "model", exit_status=1).stderr
