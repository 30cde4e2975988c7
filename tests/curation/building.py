"""Small curated datasets, and what they hold."""

import corpusops
from corpusops.reader.table.query import sql
from tests.helpers import make_records, write_recipe, write_shard

UNCHECKED = {"max_shrink": None, "max_empty": None, "max_dropped": None, "max_unlisted": None}


def scored(count, seed=0):
    """Record k has the score k % 10, and every fourth is in German."""
    return [
        record
        | {"url": f"u{seed}/{at}", "meta": {"score": at % 10, "lang": "en" if at % 4 else "de"}}
        for at, record in enumerate(make_records(count, seed))
    ]


def recipe_of(folder, records=None, web=(), **settings):
    """With `records` in one shard, as the source web, which has the settings `web`."""
    if records is not None:
        write_shard(folder / "in/a.jsonl", records)
    return write_recipe(folder, **{"sources": {"web": {"files": "in", **dict(web)}}} | settings)


def built(folder, records=None, web=(), **settings):
    recipe = recipe_of(folder, records, web, **settings)
    return corpusops.load(recipe, corpusops.build(recipe, workers=1).version)


def ask(data, query):
    return [tuple(row.values()) for row in sql(data, query).to_pylist()]


def ids_of(data, split="train"):
    return data.documents(split)["id"].tolist()
