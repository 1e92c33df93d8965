"""Behavior that only a separate process shows: its imports, signals, pipes and redirections."""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

COMMAND = [sys.executable, "-m", "minrisk"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and /dev/stdout")


@pytest.fixture(scope="module")
def directory(model_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("process")
    shutil.copy(model_directory / "model", directory)
    (directory / "long.csv").write_text("dose,city\n" + "0.5,Oslo\n" * 5_000_000)
    return directory


def start_command(directory, *arguments):
    return subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    )


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "minrisk", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "forest" in result.stdout
    assert "argparse" in imported_modules
    assert not imported_modules & {"numpy", "pyarrow", "rich", "sklearn"}


@posix_only
@pytest.mark.parametrize(
    ("signal_number", "message"), [(signal.SIGINT, "Interrupted.\n"), (signal.SIGTERM, "")]
)
def test_signal_leaves_the_old_output(directory, signal_number, message):
    def has_written_rows():
        with suppress(FileNotFoundError):  # The check of the directory creates and deletes such a file.
            return any(path.stat().st_size for path in directory.glob(".out.csv*"))

    (directory / "out.csv").write_text("old")
    with start_command(directory, "predict", "model", "long.csv", "-o", "out.csv") as process:
        while process.poll() is None and not has_written_rows():
            time.sleep(0.005)
        process.send_signal(signal_number)
        assert process.communicate(timeout=60) == ("", message)
    assert process.returncode == 128 + signal_number
    assert (directory / "out.csv").read_text() == "old"
    assert not list(directory.glob(".out.csv*"))


@posix_only
def test_closed_pipe_prints_no_error(directory):
    with start_command(directory, "predict", "model", "long.csv") as process:
        assert process.stdout.readline() == "dose,city,prediction\n"
        process.stdout.close()
        assert process.stderr.read() == ""


@posix_only
def test_standard_input_is_appended_to_a_log(directory):
    log_path = directory / "log.csv"
    log_path.write_text("old\n")
    with open(log_path, "ab") as log:
        command = [*COMMAND, "predict", "model", "-", "-o", "/dev/stdout"]
        subprocess.run(command, input=b"dose,city\n30,Oslo\n", stdout=log, cwd=directory, check=True)
    assert log_path.read_text() == "old\ndose,city,prediction\n30,Oslo,bad\n"
