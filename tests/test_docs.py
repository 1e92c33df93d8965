"""The Python blocks of each page run, in order, in an empty directory."""

import re
from pathlib import Path

import pytest

import minrisk

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, str(page), "exec"), namespace)


def test_readme_shows_the_output_of_its_example(capsys):
    text = (ROOT / "README.md").read_text("utf-8")
    exec(BLOCK.search(text)[1], {})
    assert f"```text\n{capsys.readouterr().out}```" in text


def test_api_page_lists_every_public_name():
    names = set(re.findall(r"`\[?(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8")))
    assert set(minrisk.__all__) <= names
