"""A Dask cluster on this machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client, LocalCluster


@contextmanager
def start_local_cluster(worker_count: int) -> Iterator[Client]:
    """Start single-threaded workers with no memory limit, which would count reclaimable mapped pages."""
    cluster = LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=0,
        silence_logs=40,
    )
    with cluster, Client(cluster) as client:
        yield client
