"""The pages of the Corpus tab, on a curated dataset of 10,000 shards with a trial."""

import json
from collections.abc import Iterator
from functools import partial
from timeit import timeit

import corpusops
from benchmarks.builds import write_recipe
from benchmarks.harness import Bench, Row
from benchmarks.suites.rebuilds import SMALL_SHARDS
from corpusops.recipe.loading import load_recipe
from corpusops.report.block import block_page
from corpusops.report.build import build_page
from corpusops.report.curation import curation_page
from corpusops.report.examples import document_page, examples_page
from corpusops.report.history import history_page
from corpusops.report.runs import RunState
from corpusops.report.search import search_page
from corpusops.report.thresholds import column_page, conditions_page
from corpusops.report.trials import trials_page
from corpusops.report.version import version_page
from corpusops.stages.plan.freezing import Options, make_plan


def run(bench: Bench) -> Iterator[Row]:
    (folder := bench.work / "small").mkdir()
    for shard in range(SMALL_SHARDS):
        # The last quarter of the shards repeats the first.
        own = [(4 * shard + at) % (3 * SMALL_SHARDS) for at in range(4)]
        records = ({"id": str(n), "text": f"Document {n}.", "score": n % 100} for n in own)
        (folder / f"{shard}.jsonl").write_text("\n".join(map(json.dumps, records)))
    sources = {"web": {"files": "small", "where": "score >= 20 and text not like '%77%'"}}
    recipe = write_recipe(bench, [], sources=sources, curate={"dedup": "exact"})
    corpusops.build(recipe, workers=2)
    corpusops.build(recipe, workers=2, overrides={"sources.web.where": "score >= 30"})
    store, plan = make_plan(load_recipe(recipe), Options())
    shown = store, corpusops.load(recipe).manifest
    pages = {
        "Build": partial(build_page, store, RunState("run", "running", plan=plan.id)),
        "Version": partial(version_page, *shown),
        "Curation": partial(curation_page, *shown),
        "A column": partial(column_page, *shown, "score"),
        "Conditions": partial(conditions_page, *shown, "web"),
        "Duplicates": partial(examples_page, *shown, "duplicate"),
        "A document": partial(document_page, *shown, 50),
        "Search for a phrase": partial(search_page, *shown, "Document 29999", "phrase"),
        "Search for an id": partial(search_page, *shown, "29999", "id"),
        "History": partial(history_page, store),
        "Trials": partial(trials_page, store),
        "Blocks": partial(block_page, *shown, "train", 0),
    }
    for name, page in pages.items():
        first, again = (timeit(page, number=1) for _ in range(2))
        yield Row(name, first, "s", f"{again:.2f} s the second time", ("<=", 1))
