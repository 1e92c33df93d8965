"""Fitting and prediction on the partitions of a Dask collection. Only this package imports Dask."""

try:
    import dask  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError('This needs Dask. Install it with: pip install "minrisk[dask]"') from error
