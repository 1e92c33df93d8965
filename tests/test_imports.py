"""Heavy libraries load only when they are needed, and importing changes none of their settings."""

import subprocess
import sys

IMPORT_EVERYTHING = """
import os, pkgutil
import dask.dataframe, distributed, lightgbm, matplotlib.pyplot, numba, numpy, pandas, pyarrow, sklearn

def read_settings():
    return [
        dict(dask.config.config), dict(matplotlib.rcParams), sklearn.get_config(), numpy.geterr(),
        numpy.get_printoptions(), pyarrow.cpu_count(), pyarrow.default_memory_pool().backend_name,
        pandas.get_option("future.infer_string"), numba.config.NUMBA_NUM_THREADS, dict(os.environ),
    ]

before = repr(read_settings())
import minrisk
for module in pkgutil.walk_packages(minrisk.__path__, "minrisk."):
    if module.name != "minrisk.__main__":
        __import__(module.name)
assert repr(read_settings()) == before
"""


def list_loaded_modules(program):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_heavy_libraries_load_only_on_demand():
    assert not list_loaded_modules("import minrisk") & {"numpy", "numba", "sklearn"}
    assert not list_loaded_modules("from minrisk import MORD") & {"lightgbm", "matplotlib", "dask", "polars"}


def test_importing_changes_no_global_setting():
    assert subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], check=False).returncode == 0
