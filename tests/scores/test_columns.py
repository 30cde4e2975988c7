"""A score's columns, named as kept fields are."""

import pyarrow as pa
import pytest

from corpusops.errors import RecipeError
from corpusops.signals.heuristics.rules import measure
from corpusops.stages.annotate import reading
from tests.chat.chats import write_chat_tokenizer
from tests.curation.building import UNCHECKED, ask, built
from tests.helpers import run_cli, write_shard

RULES = {"scores": {"rules": "heuristics"}}
RECORDS = [{"id": f"p{n}", "title": "A title", "text": "word " * n} for n in range(40)]


def measured(texts):
    return [tuple(one.values()) for one in measure(pa.array(texts, pa.large_string())).to_pylist()]


def stored(data):
    names = ", ".join(
        f"rules.{one.name}" for one in measure(pa.array([""], pa.large_string())).type
    )
    return ask(data, f"select {names} from documents")


def test_heuristics_cost_one_read_of_a_built_corpus_and_none_in_a_cold_build(tmp_path, monkeypatch):
    opened, real = [], reading.open_shard
    monkeypatch.setattr(reading, "open_shard", lambda *a, **k: opened.append(a) or real(*a, **k))
    cold = built(tmp_path / "cold", RECORDS, RULES, segment_bytes=1000)
    assert (stored(cold), opened) == (measured([one["text"] for one in RECORDS[1:]]), [])
    built(tmp_path, RECORDS, segment_bytes=1000)
    assert built(tmp_path, None, RULES, segment_bytes=1000).version == cold.version
    web = RULES | {"where": "rules.words > 36", "repeat": "rules.words - 36"}
    data = built(tmp_path, None, web, segment_bytes=1000, checks=UNCHECKED)
    kept = ask(data, "select id, copies from documents where copies > 0")
    assert (kept, len(opened)) == ([("p37", 1), ("p38", 2), ("p39", 3)], 1)
    assert "  rules.words: 37" in run_cli("trace", tmp_path / "out", "--block", "0").stdout


def test_scores_see_joined_fields_and_what_turns_say(tmp_path):
    data = built(tmp_path / "a", RECORDS, RULES | {"text": "{title}\n{text}"})
    assert stored(data) == measured([f"A title\n{one['text']}" for one in RECORDS])
    turns = [{"from": "human", "value": "One two?"}, {"from": "gpt", "value": "Three."}]
    write_chat_tokenizer(tmp_path / "chat")
    built(tmp_path, [{"m": turns}], {"messages": "m"}, tokenizer="./chat")
    data = built(tmp_path, None, RULES | {"messages": "m"}, tokenizer="./chat")
    assert stored(data) == measured(["One two?\n\nThree."])


def test_dedup_stays_within_a_member(tmp_path):
    common = " ".join(f"w{n}" for n in range(200))
    records = [{"id": end, "text": f"{common} {end}"} for end in ("a", "b", "c d")]
    curate = {"dedup": {"mode": "near", "within": "rules.words"}}
    data = built(tmp_path, records, RULES, curate=curate)
    assert ask(data, "select id from documents where copies = 0") == [("b",)]


def test_one_source_s_group_may_have_the_name_of_another_s_field(tmp_path):
    write_shard(tmp_path / "b.jsonl", [{"text": "other", "rules": 3}])
    sources = {"a": {"files": "in"} | RULES, "b": {"files": "b.jsonl", "columns": ["rules"]}}
    data = built(tmp_path, RECORDS[2:3], sources=sources)
    found = ask(data, "select rules.words, rules::varchar from documents")
    assert (found[0][0], found[1]) == (2, (None, "3"))


def test_a_misspelled_member_is_named(tmp_path):
    with pytest.raises(RecipeError, match=r"'rules\.gofer'.*Did you mean 'rules\.gopher'"):
        built(tmp_path, RECORDS, RULES | {"where": "rules.gofer"})
    assert not list(tmp_path.glob("out/data/tokens/*"))
