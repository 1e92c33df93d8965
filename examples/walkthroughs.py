"""Run the code of docs/walkthroughs.md, which saves its plots in docs/images."""

import contextlib
import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).resolve().parents[1] / "docs"
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

if __name__ == "__main__":
    blocks = PYTHON_BLOCK.findall((DOCS_DIRECTORY / "walkthroughs.md").read_text("utf-8"))
    with contextlib.chdir(DOCS_DIRECTORY / "images"):
        exec("\n".join(blocks), {})
