"""An exclusion list keeps its documents out and no others, or the build says so."""

import pytest

from corpusops.errors import InputError, RecipeError
from tests.curation.building import ask, built, recipe_of, scored
from tests.helpers import edit_recipe, run_cli, write_recipe, write_shard
from tests.runner.days import DAILY, SINCE, build, date_of, held, write_day

GONE = "select source, shard, line from documents where dropped = 'excluded'"
BY_URL = {"exclude": {"files": "gone.txt", "by": "url"}}


def pages(name, field="url", count=9):
    return [{"id": at, "text": f"{name} {at}", field: f"u{at}"} for at in range(count)]


def test_a_found_document_with_no_id_stays_out_when_its_place_changes(tmp_path):
    records = [{"text": text} for text in ("first", "bad page", "innocent", "the last of them")]
    build(recipe := recipe_of(tmp_path, records))
    write_shard(tmp_path / "gone.txt", run_cli("find", recipe, "bad page", "--ids").stdout)
    write_shard(tmp_path / "more/a.jsonl", pages("more"))
    data = built(tmp_path, records[1:], {"files": ["in", "more"]}, curate={"exclude": "gone.txt"})
    assert ask(data, GONE) == [("web", "in/a.jsonl", 1)]


@pytest.mark.parametrize("entry", ["web/a.jsonl:2", "web/renamed.jsonl:2"])
def test_an_entry_by_line_is_refused_unless_the_records_have_such_ids(tmp_path, entry):
    write_shard(tmp_path / "gone.txt", entry)
    with pytest.raises(InputError, match=f"{entry}.*text_hash:"):
        built(tmp_path, [{"text": "a"}, {"text": "b"}], curate={"exclude": "gone.txt"})
    data = built(
        tmp_path, [{"text": "a", "id": entry}, {"text": "b"}], curate={"exclude": "gone.txt"}
    )
    assert ask(data, GONE) == [("web", "a.jsonl", 1)]


def test_an_id_of_different_texts_in_two_sources_needs_sources(tmp_path):
    write_shard(tmp_path / "gone.txt", "7")
    sources = {
        name: {"files": write_shard(tmp_path / f"{name}.jsonl", pages(name)).name} for name in "ab"
    }
    with pytest.raises(RecipeError, match=r"'7'.* sources a and b.*sources: \[a\]"):
        built(tmp_path, sources=sources, curate={"exclude": "gone.txt"})
    with pytest.raises(RecipeError, match="'c', which is no source"):
        built(
            tmp_path, sources=sources, curate={"exclude": {"files": "gone.txt", "sources": ["c"]}}
        )
    for named in (["b"], ["a", "b"]):
        curate = {"exclude": {"files": "gone.txt", "sources": named}}
        assert [
            row[0] for row in ask(built(tmp_path, sources=sources, curate=curate), GONE)
        ] == named
    same = {"a": sources["a"], "b": sources["a"]}
    assert len(ask(built(tmp_path, sources=same, curate={"exclude": "gone.txt"}), GONE)) == 2


@pytest.mark.parametrize(
    ("field", "sources"),
    [
        ("URL", {name: {"files": f"in/{date_of(day)}"} for day, name in enumerate("ab", 1)}),
        ("page_url", {"web": {"files": "in"}}),
        ("link", SINCE),
    ],
)
def test_a_source_a_shard_or_a_day_cannot_escape_a_list_by_another_name(tmp_path, field, sources):
    write_shard(tmp_path / "gone.txt", "u7")
    for day, name in ((1, "url"), (2, field)):
        write_shard(tmp_path / f"in/{date_of(day)}/a.jsonl", pages(day, name))
    with pytest.raises(InputError, match=f"'url'.*02/a.jsonl.*They have: id, text, {field}"):
        build(write_recipe(tmp_path, sources=sources, curate=BY_URL), 2)


def test_a_source_with_no_such_field_is_warned_of_unless_the_list_leaves_it_out(tmp_path):
    write_shard(tmp_path / "gone.txt", "u7")
    sources = {
        name: {"files": write_shard(tmp_path / f"{name}.jsonl", pages(name, field)).name}
        for name, field in (("web", "url"), ("books", "isbn"))
    }
    recipe = write_recipe(tmp_path, sources=sources, curate=BY_URL, splits={"train": 1})
    assert "books has no field url" in " ".join(build(recipe).warnings)
    edit_recipe(recipe, curate={"exclude": BY_URL["exclude"] | {"sources": ["web"]}})
    assert build(recipe).warnings == []


def test_a_list_that_loses_an_entry_is_held_and_one_that_is_divided_is_not(tmp_path):
    write_shard(tmp_path / "gone.txt", "0-1\n0-2")
    build(recipe := recipe_of(tmp_path, scored(9), curate={"exclude": "gone.txt"}))
    for content, lost in (("0-1\n0-3", 1), ("", 2)):
        write_shard(tmp_path / "gone.txt", content)
        assert f"has lost {lost} of the 2 entries" in str(held(recipe))
    write_shard(tmp_path / "gone.txt", "0-1\n0-3"), write_shard(tmp_path / "more.txt", "0-2")
    edit_recipe(recipe, curate={"exclude": [{"files": "gone.txt"}, {"files": "more.txt"}]})
    assert build(recipe).dropped == {"excluded": 3}
    write_shard(tmp_path / "more.txt", "")
    assert build(edit_recipe(recipe, checks={"max_unlisted": 0.4})).dropped == {"excluded": 2}


def test_a_backfill_is_held_for_an_entry_that_only_a_later_day_had(tmp_path):
    recipe = write_recipe(tmp_path, sources=DAILY, curate={"exclude": "gone.txt"})
    for day, content in ((1, "1"), (3, "1\n2"), (2, "1")):
        write_day(tmp_path, day), write_shard(tmp_path / "gone.txt", content)
        if day != 2:
            build(recipe, day)
    assert "has lost 1 of the 2 entries" in str(held(recipe, 2))


def test_a_day_whose_score_was_renamed_is_held_also_beside_the_next_day(tmp_path):
    sources = {"web": SINCE["web"] | {"where": "url is not null"}}
    recipe = write_recipe(tmp_path, sources=sources, index_documents=12, segment_bytes=150)
    for day, field in enumerate(["url", "url", "link", "url"], 1):
        write_shard(tmp_path / f"in/{date_of(day)}/a.jsonl", pages(day, field))
    build(recipe, 2)
    for day in (3, 4):
        assert "lost 9 of its 9 documents of 2026-12-03" in str(held(recipe, day))
    build(recipe, 3, accept=True)
    assert build(recipe, 4).latest_moved
