"""Validation of output paths, and the one function through which the package writes a file."""

import errno
import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

type PathLike = str | os.PathLike[str]

MAX_SYMLINK_DEPTH = 40


def validate_output_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Raise unless `atomic_write` can write `path`, and `path` is none of `inputs` under any name."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a directory.")
    if path.is_file() and any(os.path.exists(source) and path.samefile(source) for source in inputs):
        raise ValueError(f"Writing {path} would overwrite an input. Choose another name for the output.")
    if (descriptor := find_descriptor(path)) is not None:
        _validate_descriptor(path, descriptor)
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"Cannot write {path}: permission denied.")
    if not _is_special_file(path):
        _validate_directory(path)


@contextmanager
def atomic_write(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """Open `path` for binary writing. `inputs` are the files being read, which `path` must not be.

    A regular file changes only if the block succeeds, and keeps its owner, group, permissions and links.
    A pipe, a device or an open descriptor such as /dev/stdout is written directly and never truncated.
    """
    validate_output_path(path, inputs)
    path = Path(path)
    if (descriptor := find_descriptor(path)) is not None:
        with open_descriptor(descriptor) as stream:
            yield stream
    elif _is_special_file(path):
        with open(path, "wb") as stream:
            yield stream
    else:
        with _open_replacement(path.resolve()) as stream:
            yield stream


def find_descriptor(path: Path) -> int | None:
    """Return N if `path` is /dev/fd/N or a symbolic link to it, as /dev/stdout is, and otherwise None."""
    descriptor_directory = Path("/dev/fd").resolve()
    for _ in range(MAX_SYMLINK_DEPTH):
        directory = path.parent.resolve()
        if directory == descriptor_directory and path.name.isdecimal():
            return int(path.name)
        if not path.is_symlink():
            break
        path = directory / path.readlink()
    return None


def open_descriptor(descriptor: int) -> BinaryIO:
    """Return a buffered stream that writes at the offset of `descriptor` and does not close it."""
    return io.BufferedWriter(_SequentialFile(descriptor, "wb", closefd=False))


class _SequentialFile(io.FileIO):
    """A file that does not seek. In append mode, `zipfile` would otherwise append its header updates."""

    def seekable(self) -> bool:
        return False


def _is_special_file(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _validate_descriptor(path: Path, descriptor: int) -> None:
    try:
        os.write(descriptor, b"")
    except OSError:
        raise OSError(f"Cannot write {path}: descriptor {descriptor} is not open for writing.") from None


def _validate_directory(path: Path) -> None:
    """Create and delete a temporary file, since `os.access` misjudges root and network file systems."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no directory {target.parent}.")
    probe = _make_temporary_path(target)
    try:
        probe.touch(exist_ok=False)
    except OSError as error:
        raise PermissionError(
            f"Cannot write {path}: no file can be created in the directory {target.parent} "
            f"({error.strerror})."
        ) from None
    probe.unlink()


def _make_temporary_path(target: Path) -> Path:
    return target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")


@contextmanager
def _open_replacement(target: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file whose content becomes that of `target` if the block succeeds."""
    temporary = _make_temporary_path(target)
    # The new content of an existing file is private until it has that file's permissions.
    mode = 0o600 if target.exists() else 0o666
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        is_renamed = _try_rename(temporary, target)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    if not is_renamed:
        _overwrite_in_place(temporary, target)


def _try_rename(temporary: Path, target: Path) -> bool:
    """Rename `temporary` to `target`, unless that would lose the owner, group or hard links of `target`."""
    try:
        if target.exists():
            if target.stat().st_nlink > 1:
                return False
            _copy_metadata(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        # EINVAL is an owner outside the user namespace, and EBUSY is a bind-mounted file.
        if error.errno in (errno.EPERM, errno.EINVAL, errno.ENOTSUP, errno.EBUSY):
            return False
        raise
    return True


def _copy_metadata(source: Path, destination: Path) -> None:
    """Copy the owner, group, permissions and extended attributes, which include access control lists."""
    expected = source.stat()
    actual = destination.stat()
    if (actual.st_uid, actual.st_gid) != (expected.st_uid, expected.st_gid):
        os.chown(destination, expected.st_uid, expected.st_gid)
    shutil.copystat(source, destination)
    os.utime(destination)


def _overwrite_in_place(temporary: Path, target: Path) -> None:
    """Copy `temporary` into the inode of `target`. This is not atomic, so a failure keeps `temporary`."""
    try:
        shutil.copyfile(temporary, target)
    except OSError as error:
        raise OSError(
            f"Cannot write {target}: {error.strerror}. Its complete new content is in {temporary}."
        ) from None
    temporary.unlink()
