"""The digest of every source file that a compiled function depends on."""

import hashlib
import re
from functools import cache
from pathlib import Path

_SOURCE_ROOT = Path(__file__).parents[2]
_PACKAGE_IMPORT = re.compile(r"^from (minrisk[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def hash_sources(path: Path) -> str:
    """Return a digest of the file at `path` and of the package's files that it imports, transitively."""
    digests: dict[Path, bytes] = {}
    pending = [path]
    while pending:
        source_path = pending.pop()
        if source_path not in digests:
            digests[source_path], imported_paths = _scan_source(source_path)
            pending.extend(imported_paths)
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


@cache
def _scan_source(path: Path) -> tuple[bytes, list[Path]]:
    """Return the digest of a source file, and the package's files that it imports at module level."""
    source = path.read_bytes()
    candidates: list[Path] = []
    for module, names in _PACKAGE_IMPORT.findall(source.decode()):
        base = _SOURCE_ROOT.joinpath(*module.split("."))
        if base.is_dir():
            candidates += [base / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names)]]
        else:
            candidates.append(base.with_suffix(".py"))
    return hashlib.sha256(source).digest(), [candidate for candidate in candidates if candidate.is_file()]
