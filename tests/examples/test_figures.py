import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("script", "pattern"), [("plots", "plot-*"), ("mord_figures", "mord-figure-*")])
def test_the_script_writes_the_images_of_the_manual(script, pattern, tmp_path):
    plt.switch_backend("Agg")
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"))["main"](tmp_path)
    actual = {path.name for path in tmp_path.iterdir()}
    assert actual
    assert actual == {path.name for path in (ROOT / "docs" / "images").glob(pattern)}
