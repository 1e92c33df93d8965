"""Every public class, method and function has a valid numpydoc docstring, whose example runs."""

import doctest
import inspect

import matplotlib
import pytest
from api_reference import list_public_objects
from numpydoc.validate import validate

import minrisk

OBJECTS = {
    name: member for top_level in minrisk.__all__ for name, member in list_public_objects(top_level).items()
}
# The summary starts on the first line, and the extended summary and See Also are optional. An estimator lists
# its own keyword parameters before the shared ones, so their order may differ from the signature's.
IGNORED_CHECKS = {"GL01", "ES01", "SA01", "PR03"}


def is_method(name):
    return name.rpartition(".")[0] in OBJECTS


@pytest.mark.parametrize("name", OBJECTS)
def test_docstring_is_valid(name):
    ignored = IGNORED_CHECKS | ({"EX01"} if is_method(name) else set())  # The class has the example.
    assert [error for error in validate(f"minrisk.{name}")["errors"] if error[0] not in ignored] == []


@pytest.mark.parametrize(
    "name", [name for name, member in OBJECTS.items() if ">>>" in (inspect.getdoc(member) or "")]
)
def test_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(OBJECTS[name]), {}, name, None, None)
    assert (
        doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS).run(example).failed
        == 0
    )
