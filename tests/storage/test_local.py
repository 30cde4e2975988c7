"""What is particular to a local disk."""

import errno
import fcntl
import os

import pytest

from corpusops.errors import TransientError
from corpusops.storage.local import LocalStorage


def fail_full_sync(monkeypatch, number):
    """Gives this system the call that macOS has."""

    def call(descriptor, command):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", call)


def test_a_file_whose_sync_failed_is_never_stored(tmp_path, monkeypatch):
    fail_full_sync(monkeypatch, errno.EIO)
    with pytest.raises(TransientError, match="Input/output"):
        LocalStorage().write(str(tmp_path / "a"), b"x")
    assert not list(tmp_path.iterdir())


def test_a_disk_with_no_full_sync_gets_a_plain_one(tmp_path, monkeypatch):
    fail_full_sync(monkeypatch, errno.ENOTSUP)
    synced = []
    monkeypatch.setattr(os, "fsync", lambda number: synced.append(os.fstat(number).st_ino))
    LocalStorage().write(str(tmp_path / "a"), b"x")
    assert synced == [(tmp_path / "a").stat().st_ino, tmp_path.stat().st_ino]
