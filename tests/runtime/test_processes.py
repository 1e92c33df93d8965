"""Fits in subprocesses: concurrent compilation, an unwritable cache, and SIGINT."""

import os
import signal
import subprocess
import sys

import pytest

FIT = """
import numpy as np
from minrisk import MORD
X = np.random.default_rng(0).normal(size=(200, 3))
y = np.digitize(X[:, 0] + np.sin(9 * X[:, 1]), [-1, 0, 1])
print(repr(MORD(alpha=0.1).fit(X, y).result_.objective), flush=True)
"""


def start_python(program, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program], env=os.environ | environment, **pipes)


def test_two_processes_fill_one_cache_and_a_third_reads_it(tmp_path):
    processes = [start_python(FIT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    outputs = [process.communicate() for process in processes]
    outputs.append(start_python(FIT, NUMBA_CACHE_DIR=str(tmp_path)).communicate())
    assert outputs[0] == outputs[1] == outputs[2]
    assert float(outputs[0][0]) > 0
    assert list(tmp_path.rglob("*.nbc"))


def test_a_fit_succeeds_without_a_writable_cache():
    read_only = """
import tempfile
def raise_permission_error(*arguments, **options):
    raise PermissionError("read-only file system")
tempfile.TemporaryFile = raise_permission_error  # Numba tests a cache directory with it.
"""
    assert start_python(read_only + FIT).communicate() == start_python(FIT).communicate()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_sigint_interrupts_a_fit():
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    infinite_loop = "while True: MORD(alpha=0, solver='coordinate', max_iter=10**9).fit(X, y)"
    process = start_python(handler + FIT + infinite_loop)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=120)[1]
