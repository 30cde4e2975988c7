import pytest

from corpusops.inputs.readers import framing


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that a file of over a megabyte is read in several."""
    monkeypatch.setattr(framing, "CHUNK_BYTES", 2**20)
