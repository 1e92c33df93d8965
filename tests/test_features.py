import subprocess
import sys

import pytest

from minrisk import features


@pytest.mark.parametrize("name", features.__all__)
def test_every_public_name_loads(name):
    assert name in dir(features)
    assert getattr(features, name) is not None


def test_importing_the_module_loads_no_image_or_table_code():
    code = "import sys; from minrisk import features; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"minrisk.image", "minrisk.preprocessing", "pyarrow", "scipy.ndimage", "sklearn"} & set(loaded)
