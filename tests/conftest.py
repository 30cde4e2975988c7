import os
import signal
from pathlib import Path

import pytest

from tests.helpers import make_records, write_recipe, write_shard

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# numba's cache does not tell checked code from unchecked, so the tests have a folder of their own.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent / "__pycache__/numba")


@pytest.fixture
def project(tmp_path):
    """A recipe over three small shards of several segments each, not yet built."""
    for number, ending in enumerate(("jsonl.zst", "jsonl.gz", "jsonl")):
        write_shard(tmp_path / f"in/s{number}.{ending}", make_records(60, seed=number))
    return write_recipe(tmp_path, segment_bytes=3000, splits={"train": 4, "validation": 1})
