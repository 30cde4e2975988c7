"""Recipes that read one folder a day, and builds of their days."""

import shutil

import pytest

import corpusops
from corpusops.errors import HeldError
from tests.helpers import write_shard

DAILY = {"web": {"files": "in/{date}"}}
SINCE = {"web": {"files": "in/{date}", "since": "2026-12-01"}}


def date_of(day):
    return day and f"2026-12-{day:02}"


def write_day(folder, day, shards=2, edition=0):
    """Every shard has as many tokens as any other, and texts of its own."""
    shutil.rmtree(folder / f"in/{date_of(day)}", ignore_errors=True)
    for shard in range(shards):
        texts = (f"day {day:2} shard {shard} edition {edition:3} line {at}" for at in range(10))
        records = [{"id": str(at), "text": text} for at, text in enumerate(texts)]
        write_shard(folder / f"in/{date_of(day)}/{shard}.jsonl", records)


def build(recipe, day=None, **options):
    return corpusops.build(recipe, workers=1, date=date_of(day), **options)


def held(recipe, day=None):
    with pytest.raises(HeldError) as caught:
        build(recipe, day)
    return caught.value
