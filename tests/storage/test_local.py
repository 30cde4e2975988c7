"""What is particular to a local disk."""

import errno
import os

import pytest

from corpusops.errors import TransientError
from corpusops.storage.local import _SYNC_BYTES, LocalStorage


@pytest.mark.parametrize("writes", [2, 5])
def test_a_file_whose_early_sync_failed_is_never_stored(tmp_path, monkeypatch, writes):
    faults = [OSError(errno.EIO, os.strerror(errno.EIO))]

    def fails_once(descriptor):
        if faults:
            raise faults.pop()

    monkeypatch.setattr(os, "fsync", fails_once)
    storage = LocalStorage()
    with pytest.raises(TransientError, match="Input/output"), storage.spool(str(tmp_path)) as spool:
        for _ in range(writes):
            spool.write(bytes(_SYNC_BYTES))
        storage.upload(spool, str(tmp_path / "tokens"))
    assert not faults
    assert not list(tmp_path.iterdir())
