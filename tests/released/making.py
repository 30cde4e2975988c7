"""Build datasets in a bucket on loopback, so that they name no local path, and keep them here."""

import json
import os
import tempfile
import zipfile
from pathlib import Path

import tokenizers

import corpusops
from tests.released import reading
from tests.storage.bucket import Bucket


def pin(name, write_inputs, build_all, cursor_of):
    """Write NAME.zip and NAME.json. `build_all` returns `versions`, and any notes of its own."""
    bucket = Bucket()
    os.environ.update(bucket.env, no_proxy="127.0.0.1")
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs((folder := Path(scratch)) / "in")
        inputs = {str(p.relative_to(folder)): p.read_bytes() for p in folder.glob("in/**/*.*")}
        reading.put_inputs(bucket, inputs)
        notes = build_all(folder)
    datasets = {key: f"{reading.BUCKET}/{one}" for key, one in notes["versions"].items()}
    loader = reading.loader_of(corpusops.load(datasets[cursor_of]))
    reading.digest_of_batches(loader)
    notes |= {
        "tokenizers": tokenizers.__version__,
        "read": {key: reading.as_read(one) for key, one in datasets.items()},
        "cursor": loader.state_dict(),
        "after_cursor": reading.digest_of_batches(loader),
    }
    (reading.HERE / f"{name}.json").write_text(json.dumps(notes, indent=2) + "\n")
    with zipfile.ZipFile(reading.HERE / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in sorted(bucket.contents().items()):
            archive.writestr(path, data)
    bucket.close()
