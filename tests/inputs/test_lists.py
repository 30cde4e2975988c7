"""Lists in `text`, in JSON and in tables."""

import json

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.interface import NO_TEXT, NOT_TEXT, texts_in
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.source import Source

ITEMS = [
    {
        "plain": ["east", None, "west"],
        "of_lists": {"text": ["up", "down"], "label": ["A", "B"]},
        "q": {"stem": "Which?", "choices": [{"text": "one", "n": 1}, {"text": "two", "n": 2}]},
    },
    {"plain": [], "of_lists": {"text": [], "label": []}, "q": {"stem": "Why?", "choices": []}},
]
WRITERS = {
    "jsonl": lambda path: path.write_text("\n".join(map(json.dumps, ITEMS))),
    "json": lambda path: path.write_text(json.dumps(ITEMS, indent=1)),
    "parquet": lambda path: pq.write_table(pa.Table.from_pylist(ITEMS), path),
    "arrow": lambda path: pyarrow.feather.write_feather(pa.Table.from_pylist(ITEMS), path),
}


@pytest.fixture(params=WRITERS)
def read(request, tmp_path):
    path = tmp_path / f"items.{request.param}"
    WRITERS[request.param](path)

    def read(fields=(), **settings):
        source = Source(files=str(path), **settings)
        with open_shard(list_shards("a", source)[0], source, fields=fields) as reader:
            chunks = [reader.texts(chunk) for chunk in reader.chunks()]
        (parsed,) = chunks
        return parsed

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{plain}", ["east\nwest", ""]),
        ("{of_lists.text}", ["up\ndown", ""]),
        ("{q.stem} {q.choices.text}", ["Which? one\ntwo", "Why? "]),
        ("{q.choices.n}", ["1\n2", ""]),
    ],
)
def test_a_list_in_braces_gives_each_of_its_texts(read, text, expected):
    parsed = read(text=text)
    assert (parsed.texts, parsed.reasons) == (expected, {})


@pytest.mark.parametrize(
    ("text", "reason"),
    [("plain", NOT_TEXT), ("{q.choices}", NOT_TEXT), ("{q.choices.txt}", NO_TEXT)],
)
def test_a_bare_list_an_object_and_a_wrong_name_are_rejected(read, text, reason):
    assert read(text=text).reasons[0] == reason


def test_the_fields_of_a_text_come_apart_too(read):
    parsed = read(["q.choices.text"], text="{q.choices.text}")
    assert list(map(texts_in, parsed.columns["q.choices.text"])) == [["one", "two"], []]


def test_an_id_does_not_reach_through_a_list(read):
    assert read(text="q.stem", id="q.choices.text").ids == [None, None]
