"""The cache of compiled functions, tested on a copy of the package's runtime in separate processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import minrisk

SOURCES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "helper.py": (
        "from minrisk.constants import FACTOR\n"
        "from minrisk.runtime.jit import jit_inline\n"
        "scale = jit_inline(lambda value: FACTOR * value)\n"
    ),
    "entry.py": (
        "from minrisk.helper import scale\n"
        "from minrisk.runtime.jit import jit\n"
        "@jit\n"
        "def compute(value):\n"
        "    return scale(value)\n"
    ),
}
PROGRAM = """from minrisk.entry import compute
print(compute(21), sum(compute.get_dispatcher().stats.cache_hits.values()))"""


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "minrisk"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(minrisk.__file__).parent / "runtime", directory / "runtime", ignore=ignore)
    for name, source in SOURCES.items():
        (directory / name).write_text(source)
    return directory


def run_program(package, prelude=""):
    """Return the function's result and its number of cache hits."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", prelude + PROGRAM]
    output = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
    return tuple(map(int, output.split()))


def test_key_depends_on_content_of_indirect_imports_and_not_on_modification_time(package):
    assert run_program(package) == (42, 0)
    for path in package.rglob("*.py"):
        os.utime(path, (1, 1))
    assert run_program(package) == (42, 1)
    (package / "constants.py").write_text("FACTOR = 3\n")
    os.utime(package / "constants.py", (1, 1))
    assert run_program(package) == (63, 0)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_empty_cache_file_is_replaced(package, pattern):
    run_program(package)
    [path] = package.parent.rglob(pattern)
    path.write_bytes(b"")
    assert run_program(package) == (42, 0)
    assert run_program(package) == (42, 1)


def test_failed_write_does_not_abort_the_call(package):
    full_disk = "import os\ndef fail(*paths): raise OSError(28, 'No space left')\nos.replace = fail\n"
    assert run_program(package, full_disk) == (42, 0)
    assert run_program(package) == (42, 0)
