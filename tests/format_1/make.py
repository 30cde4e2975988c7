"""How stored.zip and expected.json were made. They pin format 1, so they are never made again.

This runs in a checkout of commit 3a780c0, with this folder copied in, as
`python -m tests.format_1.make`.
"""

import datetime
import io
import json
import os
import tempfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers

import corpusops
from tests.format_1 import cases
from tests.helpers import make_records, write_recipe, write_shard, write_tokenizer
from tests.storage.bucket import Bucket


def write_inputs(folder):
    write_shard(folder / "web/a.jsonl.zst", make_records(40, seed=1))
    write_shard(folder / "web/b.jsonl.gz", make_records(25, seed=2))
    write_shard(folder / "web/c.jsonl", '{"text": "kept"}\nbroken\n{"text": ""}\n{"text": 5}\n')
    pq.write_table(pa.Table.from_pylist(make_records(20, 3)), table := io.BytesIO(), 8)
    write_shard(folder / "web/d.parquet", table.getvalue())
    write_shard(folder / "book.txt", "\n\n".join(one["text"] for one in make_records(8, 4)))
    for seed, day in enumerate(cases.DAYS, 5):
        write_shard(folder / f"days/{day}/a.jsonl", make_records(12, seed))
    write_tokenizer(folder / "chars.json")


def build_trial(recipe):
    from corpusops.recipe.loading import load_recipe
    from corpusops.runner.build import cleared, run_stages
    from corpusops.stages.plan import Options, make_plan
    from corpusops.stages.publish import publish

    options = Options(date=datetime.date.fromisoformat(cases.DAYS[1]), block_size=16)
    with cleared(make_plan(load_recipe(recipe), options)) as planned:
        run_stages(planned, 1, None)
        return publish(planned.location).version


def main(folder):
    bucket = Bucket()
    os.environ.update(bucket.env, no_proxy="127.0.0.1")
    write_inputs(folder / "in")
    inputs = {str(p.relative_to(folder)): p.read_bytes() for p in folder.glob("in/**/*.*")}
    cases.put_inputs(bucket, inputs)
    recipes = {n: write_recipe(folder, f"{n}.yaml", **one) for n, one in cases.RECIPES.items()}
    versions = {mode: f"modes@{corpusops.build(recipes[mode], 1).version}" for mode in cases.MODES}
    for day in cases.DAYS:
        versions[day] = f"daily@{corpusops.build(recipes['daily'], 1, date=day).version}"
    versions["trial"] = f"daily@{build_trial(recipes['daily'])}"
    loader = cases.loader_of(corpusops.load(f"{cases.BUCKET}/{versions['none']}"))
    cases.digest_of_batches(loader)
    expected = {
        "tokenizers": tokenizers.__version__,
        "versions": versions,
        "read": {name: cases.as_read(f"{cases.BUCKET}/{one}") for name, one in versions.items()},
        "cursor": loader.state_dict(),
        "after_cursor": cases.digest_of_batches(loader),
    }
    cases.EXPECTED.write_text(json.dumps(expected, indent=2) + "\n")
    with zipfile.ZipFile(cases.ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in sorted(bucket.contents().items()):
            archive.writestr(name, data)
    bucket.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
