import errno
import os
import shutil
import sys
import zipfile

import pytest

from minrisk.runtime.files import atomic_write, validate_output_path

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX descriptors and owners")
root_only = pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs to change owners")
OTHER_USER = 12345
OTHER_GROUP = 23456


def write_bytes(path, content, inputs=()):
    with atomic_write(path, inputs) as stream:
        stream.write(content)


def interrupt_write(path):
    with atomic_write(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def make_failing_call(error_number):
    def fail(*arguments, **options):
        raise OSError(error_number, os.strerror(error_number))

    return fail


@pytest.fixture
def output(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old content")
    return path


def test_failed_write_leaves_only_the_old_file(output):
    with pytest.raises(KeyboardInterrupt):
        interrupt_write(output)
    assert read_directory(output.parent) == {"out": b"old content"}


@posix_only
def test_replacement_keeps_permissions_and_symbolic_links(output):
    output.chmod(0o640)
    os.utime(output, (0, 0))
    link = output.with_name("link")
    link.symlink_to("out")
    write_bytes(link, b"new")
    assert link.is_symlink()
    assert output.read_bytes() == b"new"
    assert output.stat().st_mode & 0o777 == 0o640
    assert output.stat().st_mtime > 0


@posix_only
def test_new_file_has_default_permissions(output):
    write_bytes(output.with_name("new"), b"")
    assert output.with_name("new").stat().st_mode == output.stat().st_mode


def test_replacement_keeps_hard_links(output):
    os.link(output, output.with_name("link"))
    with pytest.raises(KeyboardInterrupt):
        interrupt_write(output)
    assert read_directory(output.parent) == {"out": b"old content", "link": b"old content"}
    write_bytes(output, b"new")
    assert read_directory(output.parent) == {"out": b"new", "link": b"new"}


def test_failed_copy_into_hard_link_keeps_the_new_content(output, monkeypatch):
    os.link(output, output.with_name("link"))
    monkeypatch.setattr(shutil, "copyfile", make_failing_call(errno.ENOSPC))
    with pytest.raises(OSError, match=r"complete new content is in .*\.part"):
        write_bytes(output, b"new")
    assert [path.read_bytes() for path in output.parent.glob("*.part")] == [b"new"]


@root_only
@pytest.mark.parametrize("can_change_owner", [True, False])
def test_replacement_keeps_owner_and_group(output, monkeypatch, can_change_owner):
    os.chown(output, OTHER_USER, OTHER_GROUP)
    if not can_change_owner:
        monkeypatch.setattr(os, "chown", make_failing_call(errno.EPERM))
    write_bytes(output, b"new")
    assert (output.stat().st_uid, output.stat().st_gid) == (OTHER_USER, OTHER_GROUP)
    assert read_directory(output.parent) == {"out": b"new"}


@posix_only
@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_descriptor_is_written_at_its_offset(output, mode):
    link = output.with_name("stdout")
    with open(output, mode, buffering=0) as log:
        log.seek(0, os.SEEK_END)
        link.symlink_to(f"/dev/fd/{log.fileno()}")
        write_bytes(f"/dev/fd/{log.fileno()}", b", first")
        write_bytes(link, b", second")
        log.write(b", third")
    assert output.read_bytes() == b"old content, first, second, third"


@posix_only
def test_archive_appended_to_a_descriptor_is_valid(output):
    with (
        open(output, "ab") as log,
        atomic_write(f"/dev/fd/{log.fileno()}") as stream,
        zipfile.ZipFile(stream, "w") as archive,
    ):
        archive.writestr("member", "content")
    with zipfile.ZipFile(output) as archive:
        assert archive.read("member") == b"content"


@posix_only
def test_descriptor_must_be_writable_and_not_an_input(output):
    with open(output, "rb") as stream, pytest.raises(OSError, match="not open for writing"):
        validate_output_path(f"/dev/fd/{stream.fileno()}")
    with open(output, "ab") as stream, pytest.raises(ValueError, match="overwrite an input"):
        validate_output_path(f"/dev/fd/{stream.fileno()}", [output])


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_input_is_refused_under_any_name(output, create_link):
    create_link(output, output.with_name("alias"))
    with pytest.raises(ValueError, match="overwrite an input"):
        write_bytes(output.with_name("alias"), b"new", inputs=[output])
    assert output.read_bytes() == b"old content"


def test_directory_and_missing_parent_are_refused(tmp_path):
    with pytest.raises(OSError, match="it is a directory"):
        validate_output_path(tmp_path)
    with pytest.raises(OSError, match="there is no directory"):
        validate_output_path(tmp_path / "absent" / "out")


@pytest.mark.parametrize("name", ["out", "new"])
def test_unwritable_directory_is_refused_even_if_the_file_is_writable(output, monkeypatch, name):
    # Root ignores permission bits, so the system call fails instead.
    monkeypatch.setattr(os, "open", make_failing_call(errno.EACCES))
    with pytest.raises(PermissionError, match="no file can be created in the directory"):
        validate_output_path(output.with_name(name))
