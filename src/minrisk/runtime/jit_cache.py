"""The disk cache of compiled functions, keyed by the content of every source file that they depend on.

Numba's own cache watches only the file that defines a function, so it would keep an outdated helper or
constant from another file. It also raises on a corrupt entry or a failed write.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import CPUCodegen
from numba.core.compiler import CompileResult
from numba.core.cpu import CPUContext


class SourceKeyedCache(FunctionCache):
    """Stores each signature in separate files, so that concurrent processes never share an index."""

    def __init__(self, function: Callable[..., object], source_digest: str) -> None:
        super().__init__(function)
        self._source_digest = source_digest

    def load_overload(self, sig: object, target_context: CPUContext) -> CompileResult | None:
        self._select_entry(sig, target_context.codegen())
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a corrupt entry can raise any error. Compiling replaces the entry.
            return None

    def save_overload(self, sig: object, data: CompileResult) -> None:
        self._select_entry(sig, data.codegen)
        with suppress(OSError):  # A full or read-only disk costs only a recompilation in the next process.
            self.flush()
            super().save_overload(sig, data)

    def _select_entry(self, signature: object, codegen: CPUCodegen) -> None:
        key = f"{self._source_digest} {signature} {codegen.magic_tuple()}"
        name = f"{self._impl.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._source_digest)
