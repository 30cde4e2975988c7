"""docs/guides/documents.md, run as a user's script."""

import subprocess
import sys
import textwrap

import pytest

import corpusops
from tests.helpers import (
    GPT2,
    char_ids,
    doc_code,
    make_records,
    tokens_of,
    write_shard,
    write_tokenizer,
)

EXAMPLE, ON_A_CLUSTER, LOOK = doc_code("guides/documents.md")
DEFINITIONS = EXAMPLE.partition("if __name__")[0]
# At the top of the script, so that the workers, which import it, are held to this too.
LOOPBACK_ONLY = """\
import sys
def refuse_other_hosts(event, arguments):
    if event in ("socket.bind", "socket.connect") and isinstance(arguments[1], tuple):
        assert arguments[1][0] in ("127.0.0.1", "::1"), arguments
sys.addaudithook(refuse_other_hosts)
"""
COUNT_TASKS = """\
        from dask.distributed import get_client, get_task_stream
        with get_task_stream(get_client()) as stream:
            clean_and_build()
        print(len({task["worker"] for task in stream.data}), "workers")
"""


def run_script(folder, code):
    records = [*make_records(200), {"id": "filler", "text": "Lorem ipsum " * 9}]
    for at in range(8):
        write_shard(folder / f"crawl/c{at // 4}/s{at % 4}.jsonl.zst", records[26 * at :][:26])
    write_tokenizer(folder / "chars.json")
    (recipe,) = doc_code("guides/documents.md", "yaml")
    (folder / "clean.yaml").write_text(recipe.replace(GPT2, "chars.json"))
    (folder / "script.py").write_text(LOOPBACK_ONLY + code)
    run = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0, run.stderr

    kept = [record["text"] for record in records[:-1] if len(record["text"]) >= 50]
    assert 0 < len(kept) < 200
    assert tokens_of(corpusops.load(folder / "datasets/clean")) == char_ids(kept)
    assert run.stdout.startswith(f"{len(kept)}\n")
    assert kept[0][:10] in run.stdout
    assert "c1/s3.jsonl.zst" in run.stdout
    return run.stdout


def test_the_example_reads_filters_writes_and_builds(tmp_path):
    run_script(tmp_path, EXAMPLE + LOOK)


@pytest.mark.ci
def test_the_example_runs_on_two_workers(tmp_path):
    look_inside = textwrap.indent(LOOK, " " * 8)
    assert "2 workers" in run_script(
        tmp_path, DEFINITIONS + ON_A_CLUSTER + COUNT_TASKS + look_inside
    )
