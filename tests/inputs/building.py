"""Building a folder of shards, and looking at what came out."""

import io
import json
import resource

import pyarrow as pa
import pyarrow.parquet as pq

import corpusops
from corpusops.store.catalog import open_manifest, read_shards
from corpusops.store.rejects import first_rejects
from tests.helpers import char_ids, run_cli, tokens_of, write_recipe, write_shard


def build(folder, shards, source=None, workers=1, **settings):
    """Write `shards` under `folder`/in, by name, and build them as the source `web`."""
    for name, content in shards.items():
        write_shard(folder / "in" / name, content)
    sources = {"web": {"files": "in"} | (source or {})}
    return corpusops.build(write_recipe(folder, sources=sources, **settings), workers)


def build_capped(recipe, gigabytes=2):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (int(gigabytes * 1e9),) * 2)

    return run_cli("build", recipe, "--workers", 1, "--json", preexec_fn=cap)


def assert_holds(folder, texts, split="train"):
    data = corpusops.load(folder / "out")
    assert tokens_of(data, split) == char_ids(texts)
    assert data.documents(split)["num_tokens"].tolist() == [len(text) + 1 for text in texts]


def documents(folder, *columns, split="train"):
    frame = corpusops.load(folder / "out").documents(split)[list(columns)].astype(object)
    return list(frame.where(frame.notna(), None).itertuples(index=False, name=None))


def counts(folder):
    return open_manifest(folder / "out")[1].counts


def rejects(folder):
    store, manifest = open_manifest(folder / "out")
    found = first_rejects(store, read_shards(store, manifest), 10_000)
    return [(one.shard, one.line, one.offset, one.reason) for one in found]


def line(text, **fields):
    return json.dumps({"text": text, **fields}, ensure_ascii=False).encode() + b"\n"


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def arrow(columns, rows=None, stream=False, compression=None):
    """As a Feather file, or as the stream that `save_to_disk` writes, in batches of `rows`."""
    file, table = io.BytesIO(), pa.table(columns)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with (pa.ipc.new_stream if stream else pa.ipc.new_file)(
        file, table.schema, options=options
    ) as out:
        out.write_table(table, rows)
    return file.getvalue()


def segments(folder):
    store, manifest = open_manifest(folder / "out")
    return [
        (one.start, one.end) for shard in read_shards(store, manifest) for one in shard.segments
    ]
