"""Decoding of a text file, with errors that name the file and the fix."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from minrisk.tables.source import Source


def resolve_encoding(name: str | None) -> str:
    """Return Python's canonical name of an encoding, by default UTF-8."""
    try:
        return codecs.lookup(name or "utf-8").name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"Unknown encoding {name!r}. Try utf-8, cp1252 or utf-16.") from None


@contextmanager
def open_text(source: Source, encoding: str) -> Iterator[TextIO]:
    """Open `source` as text without a byte order mark. Line ends are not translated."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with io.TextIOWrapper(source.open_stream(), codec, newline="") as stream:
            yield stream
    except UnicodeError:
        raise ValueError(
            f"{source} is not {encoding} text. Save it as UTF-8, or give its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except OSError as error:
        raise ValueError(f"Cannot read {source}: {error}") from None
