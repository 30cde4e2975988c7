"""Which fields and stretches make a text, and the further fields that a reader is asked for."""

import pyarrow as pa
import pytest

import corpusops
from corpusops.errors import InputError, RecipeError
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.opening import open_shard
from corpusops.inputs.readers.probe import probe
from corpusops.recipe.loading import make_source
from tests.helpers import write_shard
from tests.inputs.building import arrow, assert_holds, build, counts, parquet, rejects

STORIES = "A fox ran.\n\nIt was late.\n<|endoftext|>\nA bird sang.\n<|endoftext|>\n"
TURNS = [{"role": "user", "content": "hi"}]


def stored_as(ending, records):
    columns = pa.Table.from_pylist(records)
    return {".parquet": parquet(columns), ".arrow": arrow(columns)}.get(ending, records)


def read(path, content, fields, **settings):
    source = make_source({"files": write_shard(path, content), **settings})
    with open_shard(list_shards("web", source)[0], source, fields=fields) as reader:
        (parsed,) = map(reader.texts, reader.chunks())
    return parsed


def probed(path, content, **settings):
    source = make_source({"files": write_shard(path, content), **settings})
    return probe("web", source, list_shards("web", source))


@pytest.mark.parametrize("ending", [".jsonl", ".parquet", ".arrow"])
def test_fields_come_as_plain_values(tmp_path, ending):
    records = [{"text": "a", "n": 1, "meta": {"tags": ["x"]}}, {"text": "b", "meta": None}]
    fields = ("n", "meta", "meta.tags", "meta.tags.deeper", "absent")
    parsed = read(tmp_path / f"a{ending}", stored_as(ending, records), fields)
    wanted = [[1, None], [{"tags": ["x"]}, None], [["x"], None], [None] * 2, [None] * 2]
    assert (parsed.texts, parsed.columns) == (["a", "b"], dict(zip(fields, wanted, strict=True)))


def test_fields_never_decide_which_records_are_kept(tmp_path):
    values = ['["\\ud800"]', "NaN", "1e999", "9" * 30, "7", "[" * 600 + "]" * 600, '{"b": 1}', "{"]
    content = "".join(f'{{"text": "t", "id": "i", "a": {value}}}\n' for value in values)
    plain, asked = (read(tmp_path / "a.jsonl", content, one) for one in ((), ("a", "a.b", "c.d")))
    assert sorted(plain.reasons) == [5, 7]
    for name in ("texts", "ids", "reasons", "repaired"):
        assert getattr(asked, name) == getattr(plain, name)
    assert (asked.columns["a"][0], asked.columns["a.b"][6]) == (["\ufffd"], 1)


def test_a_bad_value_in_a_table_costs_no_other_row_its_own(tmp_path):
    urls = pa.array(["é".encode(), b"\xff"]).view(pa.string())
    days = pa.array([0, 2**31 - 1], pa.date32())
    content = parquet({"text": ["a", "b"], "url": urls, "day": days})
    parsed = read(tmp_path / "a.parquet", content, ("url", "day"))
    assert (parsed.reasons, parsed.columns["url"][0], parsed.columns["day"][1]) == ({}, "é", None)


@pytest.mark.parametrize("ending", [".jsonl", ".parquet", ".arrow"])
def test_a_chat_has_fields_and_no_text(tmp_path, ending):
    path, content = tmp_path / f"a{ending}", stored_as(ending, [{"id": "c", "turns": TURNS}])
    parsed = read(path, content, ("turns",), messages="turns")
    assert (parsed.texts, parsed.ids, parsed.reasons) == ([None], ["c"], {})
    assert parsed.columns == {"turns": [TURNS]}
    assert probed(path, content, messages="turns") == []
    with pytest.raises(
        RecipeError, match=r"no field 'answer'. They have: id, turns. Set `response`"
    ):
        probed(path, content, prompt="id", response="answer")


def test_the_probe_gives_the_first_texts_and_knows_a_chat(tmp_path):
    records = [{"text": str(at or "")} for at in range(300)]
    assert probed(tmp_path / "a.jsonl", records) == list(map(str, range(1, 101)))
    with pytest.raises(RecipeError, match="set `messages: conversations`"):
        probed(tmp_path / "a.jsonl", [{"conversations": TURNS}])


@pytest.mark.parametrize("ending", [".jsonl", ".parquet", ".arrow", ".csv"])
def test_text_joins_fields(tmp_path, ending):
    rows = [("Rivers", "They run {far}.", 1999), (None, "No title", None), (None, "", None)]
    records = [dict(zip(("title", "body", "year"), row, strict=True)) for row in rows]
    content = "title,body,year\nRivers,They run {far}.,1999\n,No title,\n,,\n"
    content = content if ending == ".csv" else stored_as(ending, records)
    build(tmp_path, {f"a{ending}": content}, {"text": "{title} 5%s {year}\n\n{body}"})
    assert_holds(tmp_path, ["Rivers 5%s 1999\n\nThey run {far}.", " 5%s \n\nNo title"])
    assert counts(tmp_path).empty == 1


def test_a_joined_field_that_is_missing_or_no_text_is_never_left_out(tmp_path):
    records = [{"a": "x", "b": {"c": "y"}}, {"a": "x"}, {"a": [{}], "b": {"c": "y"}}]
    build(tmp_path, {"a.jsonl": records}, {"text": "{a}-{b.c}"}, max_rejected=1)
    assert_holds(tmp_path, ["x-y"])
    assert [one[3] for one in rejects(tmp_path)] == ["no text field", "text is not a string"]
    with pytest.raises(RecipeError, match=r"no field 'd'. They have: a, b\.c"):
        build(tmp_path, {}, {"text": "{a}-{d}"})
    with pytest.raises(InputError, match="is plain text, which has none"):
        build(tmp_path, {}, {"text": "{a}-{d}", "format": "text"})


@pytest.mark.parametrize(
    ("content", "separator"),
    [
        (STORIES, "<|endoftext|>"),
        ("\ufeff" + STORIES.replace("\n", "\r\n"), "<|endoftext|>"),
        ("A fox ran.\n\nIt was late.<|endoftext|><|endoftext|>A bird sang.\n", "<|endoftext|>"),
        ("A fox ran.\r\n\r\nIt was late.\r\n---\r\nA bird sang.", "\n---\n"),
        ("A fox ran.\n\nIt was late.\n\n\n\nA bird sang.\n", "\n\n\n"),
    ],
)
def test_a_separator_divides_documents_and_belongs_to_none(tmp_path, content, separator):
    texts = ["A fox ran.\n\nIt was late.", "A bird sang."]
    build(tmp_path, {"stories.txt": content}, {"separator": separator}, segment_bytes=16)
    assert_holds(tmp_path, texts)
    assert counts(tmp_path).records == 2
    assert [one["text"] for one in corpusops.stream(tmp_path / "in", separator=separator)] == texts


@pytest.mark.parametrize("source", [{}, {"document": "paragraph"}, {"document": "file"}])
@pytest.mark.parametrize("content", [STORIES, "a<|endoftext|>b<|endoftext|>c", "a</s>\nb</s>\n"])
def test_a_separator_that_the_recipe_does_not_name_stops_the_build(tmp_path, content, source):
    with pytest.raises(RecipeError, match=r'`separator: "<.*>"`, or `special_tokens: text`'):
        build(tmp_path, {"stories.txt": content}, source)
    assert build(tmp_path, {}, source | {"special_tokens": "text"}).documents


def test_a_mention_of_a_separator_and_markup_are_ordinary_text(tmp_path):
    lines = ["GPT-2 ends with <|endoftext|> here.", "<s>old</s>", "<s>older</s>", *"abcdef"]
    build(tmp_path, {"a.txt": "\n".join(lines)})
    assert_holds(tmp_path, lines)
