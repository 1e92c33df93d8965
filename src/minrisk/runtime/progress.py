"""The progress bar of a fit or a search."""

from collections.abc import Iterator
from contextlib import contextmanager

from minrisk.runtime.context import ProgressCallback


@contextmanager
def open_progress_bar(visible: bool) -> Iterator[ProgressCallback]:
    """Yield a callback that updates a bar on standard error, or does nothing unless `visible`."""
    if not visible:
        yield lambda fraction, description: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda fraction, description: bar.update(task, completed=fraction, description=description)
        bar.update(task, completed=1)
