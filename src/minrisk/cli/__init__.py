"""The `minrisk` command. A subcommand imports its libraries only when it runs, so `--help` is instant."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

from minrisk.cli.errors import UsageError, format_cli_error, rename_parameters
from minrisk.cli.parser import parse_arguments
from minrisk.cli.terminal import print_diagnostic

EXIT_FAILURE = 1
EXIT_USAGE = 2
# A shell reports a process that a signal ended as this plus the signal's number.
EXIT_SIGNAL_BASE = 128
EXIT_BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv`, and return its exit status."""
    owns_process = arguments is None
    if owns_process:  # Exiting through an exception removes the temporary files.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(EXIT_SIGNAL_BASE + number))
    try:
        _run_subcommand(sys.argv[1:] if arguments is None else arguments, owns_process)
    except KeyboardInterrupt:
        print_diagnostic("Interrupted.")
        return EXIT_SIGNAL_BASE + signal.SIGINT
    except BrokenPipeError:  # The reader, such as `head`, has exited. The final flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except Exception as error:
        if os.environ.get("MINRISK_DEBUG"):
            raise
        print_diagnostic(f"Error: {format_cli_error(error)}")
        return EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE
    finally:
        if owns_process:
            gc.freeze()  # Otherwise Python scans every library's objects for garbage as it exits.
    return 0


def _run_subcommand(arguments: Sequence[str], owns_process: bool) -> None:
    """Call `run_command` of the subcommand's module with the options that the parser's values fill."""
    values = parse_arguments(arguments)
    with _suspend_garbage_collection() if owns_process else nullcontext():
        from minrisk.cli.options import OPTIONS_BY_COMMAND, build_options

        command = values.pop("command")
        module = import_module(f"minrisk.cli.{command}")
    with warnings.catch_warnings():
        warnings.showwarning = _print_warning
        module.run_command(build_options(OPTIONS_BY_COMMAND[str(command)], values))
    sys.stdout.flush()


def _print_warning(message: Warning | str, *location: object, **output: object) -> None:
    print_diagnostic(f"Warning: {rename_parameters(str(message))}")


@contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Exclude the block's objects from collection. During imports, it takes a fifth of the start-up time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
