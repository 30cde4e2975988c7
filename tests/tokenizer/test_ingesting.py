"""In a build, the engine changes nothing but speed, and memory stays bounded."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import corpusops
from benchmarks.harness import CORPUSOPS, timed
from corpusops.errors import InputError, TransientError
from corpusops.recipe.loading import load_recipe
from corpusops.stages.ingest import large
from corpusops.stages.ingest.worker import ingest
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.tokenizer import engine, fast
from corpusops.tokenizer.documents import TextEncoder
from corpusops.tokenizer.fast import SWITCH, Fast
from tests.helpers import GPT2, make_records, stored, write_recipe, write_shard
from tests.inputs.building import build_capped, line, parquet
from tests.tokenizer.kinds import tokenizer_json


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """Two shards of several segments, for which gigatoken is loaded."""
    monkeypatch.setattr(engine, "LITTLE_BYTES", 0)
    for name, seed in ("a.jsonl.zst", 0), ("b.jsonl", 1):
        write_shard(tmp_path / "in" / name, [*make_records(80, seed), {"text": "\u088f's </s>"}])
    write_shard(tmp_path / "t.json", tokenizer_json())
    return write_recipe(tmp_path, tokenizer="t.json", segment_bytes=4000)


def by_the_library(recipe, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv(SWITCH, "0")
        other = write_recipe(
            recipe.parent, "other.yaml", tokenizer="t.json", segment_bytes=4000, output="other"
        )
        return corpusops.build(other, 1)


def spied(monkeypatch, change=lambda calls, each: each):
    encode, calls = Fast.encode, []

    def spy(self, texts):
        calls.append(texts)
        return change(calls, encode(self, texts))

    monkeypatch.setattr(Fast, "encode", spy)
    return calls


def test_both_engines_give_one_version_under_the_same_keys(recipe, monkeypatch):
    calls = spied(monkeypatch)
    slow = by_the_library(recipe, monkeypatch)
    assert not calls
    assert corpusops.build(recipe, 1).version == slow.version
    assert sum(map(len, calls)) > slow.documents
    one, other = (stored(recipe.parent / name / "work/checkpoints") for name in ("out", "other"))
    assert one and one.keys() == other.keys()


@pytest.mark.parametrize("first_wrong", [b"0.30 ", b"1.30 "])
def test_a_segment_with_a_mismatch_is_made_again(recipe, monkeypatch, caplog, first_wrong):
    def going_wrong(calls, each):
        wrong = any(text.startswith(first_wrong) for texts in calls for text in texts)
        return [ids + wrong for ids in each]

    slow = by_the_library(recipe, monkeypatch)
    spied(monkeypatch, going_wrong)
    assert corpusops.build(recipe, 1).version == slow.version
    assert caplog.text.count("gigatoken and tokenizers disagree") == 1


def test_dropping_the_cache_changes_no_id(recipe, monkeypatch):
    slow = by_the_library(recipe, monkeypatch)
    monkeypatch.setattr(fast, "CACHE_BYTES", -(2**40))
    monkeypatch.setattr(fast, "PROCESS_BYTES", 0)
    assert corpusops.build(recipe, 1).version == slow.version


def test_the_text_can_be_kept_as_a_column_too(tmp_path):
    write_shard(tmp_path / "in/a.csv", "text\nab\n")
    write_shard(tmp_path / "in/b.parquet", parquet({"text": ["cd"]}))
    write_shard(tmp_path / "in/c.jsonl", [{"text": "ef"}])
    sources = {"web": {"files": "in", "id": "text", "columns": ["text"]}}
    corpusops.build(write_recipe(tmp_path, sources=sources), 1)
    found = corpusops.load(tmp_path / "out").sql("select id, text from documents order by id")
    assert found.to_numpy().tolist() == [[one, one] for one in ("ab", "cd", "ef")]


TEXTS = [*(f"short {at}" for at in range(300)), "long " * 4000, "after"]
FATAL = {
    "a.jsonl": lambda: b"\n" + b"".join(map(line, TEXTS[1:])),
    "a.jsonl.zst": lambda: b"".join(map(line, TEXTS)),
    "a.parquet": lambda: parquet({"text": TEXTS}, row_group_size=70, compression="none"),
}


def deadly(folder, monkeypatch, name):
    """A recipe whose line 301, in a later segment, kills the process that encodes it."""
    encode = TextEncoder.encode

    def dying(self, parsed, *rest):
        if TEXTS[300] in parsed.texts:
            os.kill(os.getpid(), signal.SIGKILL)
        return encode(self, parsed, *rest)

    monkeypatch.setattr(large, "LARGE_BYTES", 5000)
    monkeypatch.setattr(TextEncoder, "encode", dying)
    write_shard(folder / "in" / name, FATAL[name]())
    write_shard(folder / "in/b.jsonl", make_records(50))
    return write_recipe(folder, segment_bytes=1000)


@pytest.mark.parametrize("name", FATAL)
def test_the_document_that_kills_a_worker_is_named(tmp_path, monkeypatch, name):
    with pytest.raises(TransientError, match=rf"It died on a document .*in/{name} at line 301\."):
        corpusops.build(deadly(tmp_path, monkeypatch, name), 2)


def test_a_tasks_next_try_names_the_document_and_the_third_gives_up(tmp_path, monkeypatch):
    planned = make_plan(load_recipe(deadly(tmp_path, monkeypatch, "a.jsonl")), Options())
    warnings = tmp_path / "warnings"
    monkeypatch.setattr(large.log, "warning", lambda text, *a: warnings.write_text(text % a))

    def try_once():
        if not (child := os.fork()):
            try:
                ingest(planned, 0, lambda _: None)
            finally:
                os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert (try_once(), warnings.exists()) == (-signal.SIGKILL, False)
    assert try_once() == -signal.SIGKILL
    assert "a.jsonl at line 301" in warnings.read_text()
    with pytest.raises(InputError, match=r"Two tries died on .*a\.jsonl at line 301"):
        ingest(planned, 0, lambda _: None)
    monkeypatch.undo()
    assert ingest(planned, 0, lambda _: None).shards_done == 2


def peak_mb(recipe):
    """From a small process, since a child's peak starts from its parent's."""
    code = f"import sys; from {timed.__module__} import timed; print(timed(*sys.argv[1:]).peak_mb)"
    command = [sys.executable, "-c", code, *CORPUSOPS, "build", recipe, "--workers", "1"]
    return float(subprocess.check_output(command)) * 2**20 / 1e6


def chinese(characters):
    codes = np.random.default_rng(0).integers(0x4E00, 0x9FA5, characters, "<u4")
    return codes.tobytes().decode("utf-32-le")


@pytest.mark.ci
def test_endless_distinct_words_keep_a_worker_under_500_mb(tmp_path):
    letters = np.random.default_rng(0).integers(97, 123, (5000, 20_000), np.uint8)
    letters[:, ::8] = ord(" ")
    write_shard(tmp_path / "in/a.txt", b"\n".join(map(bytes, letters)))
    assert peak_mb(write_recipe(tmp_path, tokenizer=GPT2)) < 500


@pytest.mark.ci
def test_a_100_mb_document_with_no_space_in_it_takes_under_1_gb(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", line(chinese(33_400_000) + "\u088f"))
    assert peak_mb(write_recipe(tmp_path, tokenizer=GPT2)) < 1000


@pytest.mark.ci
def test_a_document_too_large_for_the_library_is_named_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.setenv(SWITCH, "0")
    write_shard(tmp_path / "in/a.jsonl", line("a") + line(chinese(33_400_000)))
    done = build_capped(write_recipe(tmp_path, tokenizer=GPT2), gigabytes=1)
    assert "a document of 100 MB" in done.stderr and "a.jsonl at line 2." in done.stderr


@pytest.mark.ci
def test_millions_of_rejects_in_one_segment_take_under_300_mb(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", line("a") + b"[]\n" * 2_000_000)
    assert peak_mb(write_recipe(tmp_path, max_rejected=1)) < 300
    assert corpusops.load(tmp_path / "out").manifest.counts.rejected == 2_000_000
