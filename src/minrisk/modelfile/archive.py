"""The container: an uncompressed zip archive of `minrisk.json` and one `.npy` member for each array.

Nothing is compressed and no member is read twice, so the arrays are never larger than the file.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from numpy.lib import format as npy

import minrisk
from minrisk.runtime.arrays import Array
from minrisk.runtime.files import PathLike, atomic_write
from minrisk.runtime.text_blocks import Block, TextTable, format_cell

FORMAT = "minrisk model"
VERSION = 2
MANIFEST = "minrisk.json"
MAX_FILE_BYTES = 4 * 2**30
MAX_MANIFEST_BYTES = 32 * 2**20
NUMBER_KINDS = "biuf"
DTYPE_KINDS = f"{NUMBER_KINDS}OU"

_FIRST_NAME_OFFSET = 30  # in a zip archive

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None


class ModelFileError(ValueError):
    """A model cannot be saved, or a file cannot be loaded as one."""


def write_archive(
    path: PathLike, model: Json, arrays: dict[str, Array], summary: list[Block] | None = None
) -> None:
    header = {"format": FORMAT, "version": VERSION, "written_by": minrisk.__version__}
    content = {"model": model, "summary": None if summary is None else list(map(_encode_block, summary))}
    manifest = json.dumps(header | content, allow_nan=False, separators=(",", ":")).encode()
    _validate_size("The model's description", len(manifest), MAX_MANIFEST_BYTES)
    # Headers take under 1 KiB a member.
    _validate_size(
        "The model", len(manifest) + sum(array.nbytes + 1024 for array in arrays.values()), MAX_FILE_BYTES
    )
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(name)
            entry.file_size = array.nbytes  # so that a large member gets a 64-bit header
            with archive.open(entry, "w") as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


class Archive:
    """An open model file. `model` is the JSON description, which names its arrays."""

    def __init__(self, members: zipfile.ZipFile, file_size: int) -> None:
        entries = members.infolist()
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ModelFileError("it has compressed members, which `save` never writes. Use the original")
        if sum(entry.file_size for entry in entries) > file_size:
            raise ValueError("its members claim more bytes than it has")
        self._members = members
        self._unread = {entry.filename: entry for entry in entries}
        _validate_size("its description", members.getinfo(MANIFEST).file_size, MAX_MANIFEST_BYTES)
        manifest = json.loads(members.read(MANIFEST))
        if manifest["format"] != FORMAT:
            raise ModelFileError("it is not a minrisk model file")
        if manifest["version"] > VERSION:
            raise ModelFileError(
                f"it has format version {manifest['version']}, and minrisk {minrisk.__version__} reads "
                f"up to version {VERSION}. Upgrade minrisk"
            )
        self.version: int = manifest["version"]
        self.model: Json = manifest["model"]
        self.written_by = str(manifest["written_by"])
        self._summary = manifest.get("summary")

    def read_summary(self) -> list[Block] | None:
        """Return what `minrisk show` prints, if the file stores it. This also verifies every checksum."""
        if self._summary is None:
            return None
        if (name := self._members.testzip()) is not None:
            raise ValueError(f"the checksum of {name!r} is wrong")
        return list(map(_decode_block, self._summary))

    def validate_all_read(self) -> None:
        """Raise if the description did not name every array, which means that a part of it was lost."""
        if unread := sorted(self._unread.keys() - {MANIFEST}):
            raise ValueError(f"its description does not use the array {unread[0][:80]!r}")

    def read_array(self, name: str) -> Array:
        if name not in self._unread:
            raise ValueError(f"the array {name!r} is absent, or is used twice")
        entry = self._unread.pop(name)
        with self._members.open(entry) as member:
            if npy.read_magic(member) != (1, 0):
                raise ValueError(f"{name!r} is not in version 1.0 of NumPy's format")
            shape, _, dtype = npy.read_array_header_1_0(member)
            if dtype.kind not in NUMBER_KINDS:
                raise ValueError(f"{name!r} does not hold numbers")
            size = math.prod(shape) * dtype.itemsize
            if size != entry.file_size - member.tell() or max(shape, default=0) > MAX_FILE_BYTES:
                raise ValueError(f"the shape of {name!r} does not match its size")
            member.seek(0)
            array = npy.read_array(member, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), copy=False)


@contextmanager
def open_archive(path: PathLike) -> Iterator[Archive]:
    """Open a model file. Any error that its content causes in the block becomes a `ModelFileError`."""
    with _CappedReader(io.FileIO(os.fspath(path))) as stream:
        try:
            size = os.fstat(stream.fileno()).st_size
            _validate_size("it", size, MAX_FILE_BYTES)
            with _open_members(stream) as members:
                yield Archive(members, size)
        except ModelFileError as error:
            raise ModelFileError(f"Cannot load {path}: {str(error).rstrip('.')}.") from None
        except ImportError, MemoryError:
            raise
        except Exception as error:  # Parsers and constructors fail in many ways on arbitrary bytes.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ModelFileError(f"Cannot load {path}: the file is damaged ({cause[:300]}).") from error


def _encode_block(block: Block) -> Json:
    if isinstance(block, str):
        return block
    rows: list[Json] = [[format_cell(cell) for cell in row] for row in block.rows]
    return {"rows": rows, "right_aligned": list(block.right_aligned)}


def _decode_block(node: Json) -> Block:
    match node:
        case str():
            return node
        case {"rows": [[*first_row], *_] as rows, "right_aligned": [*indices]}:
            valid_rows = [row for row in rows if isinstance(row, list) and len(row) == len(first_row)]
            if len(valid_rows) == len(rows):
                return TextTable(valid_rows, [index for index in range(len(first_row)) if index in indices])
    raise ValueError("its summary is not a list of lines and tables")


def _open_members(stream: io.BufferedReader) -> zipfile.ZipFile:
    start = stream.read(_FIRST_NAME_OFFSET + len(MANIFEST))
    if not start:
        raise ModelFileError("the file is empty")
    if start.startswith(b"\x80"):
        raise ModelFileError("it is not a minrisk model file. It looks like a pickle, which could run code")
    try:
        members = zipfile.ZipFile(stream)
    except zipfile.BadZipFile:
        if b"PK\x03\x04".startswith(start[:4]) and MANIFEST.encode().startswith(start[_FIRST_NAME_OFFSET:]):
            raise ModelFileError("the file is truncated or damaged. Copy or save it again") from None
        raise ModelFileError("it is not a minrisk model file") from None
    if MANIFEST not in members.namelist():
        raise ModelFileError("it is not a minrisk model file")
    return members


class _CappedReader(io.BufferedReader):
    """Keeps `zipfile` from parsing a table of contents of any size. Arrays are read in small pieces."""

    def read(self, size: int | None = -1, /) -> bytes:
        _validate_size("its table of contents", size or 0, MAX_MANIFEST_BYTES)
        return super().read(size)


def _validate_size(subject: str, size: int, max_size: int) -> None:
    if size > max_size:
        raise ModelFileError(
            f"{subject} takes {size / 2**20:,.1f} MiB, and the limit is {max_size / 2**20:,.0f} MiB."
        )
