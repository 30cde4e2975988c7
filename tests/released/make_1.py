"""How format_1.zip and format_1.json were made. They pin format 1, so they are never made again.

This runs in a checkout of commit 3a780c0, with this folder copied in, as
`python -m tests.released.make_1`.
"""

import datetime
import io

import pyarrow as pa
import pyarrow.parquet as pq

import corpusops
from tests.helpers import make_records, write_recipe, write_shard, write_tokenizer
from tests.released import format_1, making, reading


def write_inputs(folder):
    write_shard(folder / "web/a.jsonl.zst", make_records(40, seed=1))
    write_shard(folder / "web/b.jsonl.gz", make_records(25, seed=2))
    write_shard(folder / "web/c.jsonl", '{"text": "kept"}\nbroken\n{"text": ""}\n{"text": 5}\n')
    pq.write_table(pa.Table.from_pylist(make_records(20, 3)), table := io.BytesIO(), 8)
    write_shard(folder / "web/d.parquet", table.getvalue())
    write_shard(folder / "book.txt", "\n\n".join(one["text"] for one in make_records(8, 4)))
    for seed, day in enumerate(reading.DAYS, 5):
        write_shard(folder / f"days/{day}/a.jsonl", make_records(12, seed))
    write_tokenizer(folder / "chars.json")


def build_trial(recipe):
    from corpusops.recipe.loading import load_recipe
    from corpusops.runner.build import cleared, run_stages
    from corpusops.stages.plan import Options, make_plan
    from corpusops.stages.publish import publish

    options = Options(date=datetime.date.fromisoformat(reading.DAYS[1]), block_size=16)
    with cleared(make_plan(load_recipe(recipe), options)) as planned:
        run_stages(planned, 1, None)
        return publish(planned.location).version


def build_all(folder):
    recipes = {n: write_recipe(folder, f"{n}.yaml", **one) for n, one in format_1.RECIPES.items()}
    versions = {one: f"modes@{corpusops.build(recipes[one], 1).version}" for one in format_1.MODES}
    for day in reading.DAYS:
        versions[day] = f"daily@{corpusops.build(recipes['daily'], 1, date=day).version}"
    versions["trial"] = f"daily@{build_trial(recipes['daily'])}"
    return {"versions": versions}


if __name__ == "__main__":
    making.pin("format_1", write_inputs, build_all, cursor_of="none")
