"""Faults in a real process during a `save` over an existing file."""

import errno
import signal
import subprocess
import sys

import pytest
from modelfile import model_fixtures

import minrisk

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

SCRIPT = """
import resource, signal, sys
import numpy.lib.format as npy
import minrisk

new, target, fault = sys.argv[1:]
model, write_array, written = minrisk.load(new), npy.write_array, []

def write_then_signal(*arguments, **options):
    write_array(*arguments, **options)
    written.append(1)
    if len(written) == 3:
        signal.raise_signal(getattr(signal, fault))

signal.signal(signal.SIGINT, signal.default_int_handler)
if fault == "full":  # The system refuses any byte past this size, as on a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))
else:
    npy.write_array = write_then_signal
minrisk.save(model, target)
"""


@pytest.mark.parametrize("fault", ["full", "SIGINT", "SIGKILL"])
def test_the_old_file_is_preserved(fault, tmp_path):
    new, target = tmp_path / "new", tmp_path / "target"
    minrisk.save(model_fixtures.fit_model("msvm")[0], new)
    minrisk.save(model_fixtures.fit_model("mord")[0], target)
    old = target.read_bytes()
    run = subprocess.run([sys.executable, "-c", SCRIPT, new, target, fault], capture_output=True, text=True)
    if fault == "full":
        assert f"OSError: [Errno {errno.EFBIG}]" in run.stderr.splitlines()[-1]
    else:
        assert run.returncode == -getattr(signal, fault)
    assert target.read_bytes() == old
    if fault != "SIGKILL":
        assert sorted(tmp_path.iterdir()) == [new, target]
