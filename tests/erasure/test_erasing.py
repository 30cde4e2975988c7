"""What `erase` selects, what it leaves, and that nothing brings a document back."""

import json
import random
import shutil
import time
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusops
from corpusops.errors import DatasetError, InputError, TransientError, UsageError
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import run_stages
from corpusops.stages.export.stage import Exports
from corpusops.stages.export.steps import plan_export
from corpusops.stages.ingest import erased
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.storage.base import DEFAULT_LOGIN
from corpusops.store.liveness import collecting, this_process
from corpusops.store.store import Store
from tests.chat.chats import CHATML, assistant, chat_recipe, records, user, write_chat_tokenizer
from tests.erasure.traces import (
    SECRET,
    contents,
    erase_and_compare,
    files_in,
    holding,
    rows_of,
    run,
)
from tests.helpers import ALPHABET, edit_recipe, stored, write_recipe, write_shard, write_tokenizer
from tests.released.reading import HERE
from tests.runner.days import build, date_of, held

PHRASE = "--phrase", SECRET


def prose(seed, words=60):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(words))


def page(name, text=None):
    fields = {"url": f"{name}.org", "meta": {"by": [name]}, "site": "ab"[len(name) % 2]}
    return {"id": name, "text": text or prose(name), **fields}


def pages(name, count=12):
    return [page(f"{name}-{at}") for at in range(count)]


BAD = page(SECRET, f"{prose(0)} {SECRET}")


def plain(folder, **settings):
    write_shard(folder / "in/a.jsonl", [*pages("a"), BAD, *pages("b", 3)])
    write_shard(folder / "in/b.jsonl", pages("c"))
    settings = {
        "segment_bytes": 2000,
        "index_documents": 5,
        "splits": {"train": 3, "test": 1},
    } | settings
    return build(recipe := write_recipe(folder, **settings)), recipe


def daily(folder):
    """Three days with every kind of file, in which the page has a mirror and a near copy."""
    near = page(f"{SECRET}-near", prose(0) + " other")
    twin = page("twin", prose("1-9") + " too")
    leak = page(f"{SECRET}-leak", f"{SECRET} {prose('quiz')}")
    listed = page(f"{SECRET}-listed", f"{SECRET} {prose(7)}") | {"site": SECRET}
    aside = page(f"{SECRET}-aside", f"{SECRET} {prose(8)}") | {"site": SECRET}
    days = [
        [BAD, leak, page("leak", prose("quiz")), aside],
        [BAD | {"id": f"{SECRET}-2"}, listed],
        [near, twin],
    ]
    for day, own in enumerate(days, 1):
        write_shard(folder / f"in/{date_of(day)}/0.jsonl", [*own, *pages(day)])
    write_shard(folder / "quiz.jsonl", [{"text": prose("quiz")}])
    (folder / "listed.txt").write_text(f"{SECRET}-listed\n")
    (folder / "models.py").write_text("def end(texts):\n    return [one[-12:] for one in texts]\n")
    source = {"files": "in/{date}", "since": date_of(1), "columns": ["url", "meta"]}
    source |= {"scores": {"end": "models.py:end"}, "where": "length(text) > 9", "repeat": 2}
    curate = {"dedup": "near", "exclude": {"files": "listed.txt"}}
    curate |= {"decontaminate": {"quiz": {"files": "quiz.jsonl"}}}
    curate |= {"mix": {"by": "site", "shares": {"a": 1, "b": 1}, "tokens": 20000, "max_repeat": 99}}
    recipe = write_recipe(
        folder,
        sources={"web": source},
        curate=curate,
        segment_bytes=3000,
        index_documents=10,
        splits={"train": 9, "test": 1},
        blocks={"size": 512, "mode": "best_fit"},
        exports={"megatron": "exports"},
        checks={"max_dropped": None},
    )
    return [build(recipe, day).version for day in (1, 2, 3)], recipe


@pytest.mark.ci
def test_no_file_keeps_a_trace_and_every_name_opens_the_rest(tmp_path):
    old, recipe = daily(tmp_path)
    out, exports = tmp_path / "out", tmp_path / "exports"
    run("tag", f"{out}@{old[1]}", "paper")
    run("export", out, "--format", "parquet", "--workers", 1, "--to", exports)
    kinds = {name.split("/")[-2] for name in holding(files_in(out, exports))}
    assert kinds >= {"tokens", "documents", "columns", "lists", "train"}
    before = stored(tmp_path)
    listed = run("erase", out, *PHRASE)
    assert stored(tmp_path) == before

    receipt = erase_and_compare(out, *PHRASE)
    assert receipt["documents"] == listed["documents"]
    ends = ["", "-2", "-aside", "-leak", "-listed", "-near"]
    assert sorted(one[4] for one in receipt["documents"]) == [SECRET + end for end in ends]
    assert (len(receipt["exports"]), len(receipt["shards"])) == (4, 3)
    assert [one["documents"] for one in receipt["erasures"]] == [6]
    assert holding(files_in(out, exports)) == []
    assert not files_in(out / "data/keys", out / "work/scratch")
    assert stored(tmp_path / "in") == {k[3:]: v for k, v in before.items() if k.startswith("in/")}
    for name, version in zip([date_of(1), "paper", "latest"], old, strict=True):
        assert corpusops.load(out, name).version == receipt["versions"][version]

    for folder in ("tokens", "documents", "columns", "index"):
        shutil.rmtree(out / "data" / folder)
    run("verify", recipe, "--repair", "--workers", 1)
    (tmp_path / "listed.txt").write_text("other\n")
    write_shard(tmp_path / f"in/{date_of(4)}/0.jsonl", [BAD, *pages(4)])
    assert build(recipe, 4).empty == 7
    assert build(recipe, 2, redo=True, accept=True).empty == 5
    assert holding(files_in(out, exports)) == []


def test_no_build_brings_a_document_back(tmp_path):
    first, recipe = plain(tmp_path)
    write_shard(tmp_path / "in/c.jsonl", pages("d", 2))
    build(recipe)
    (tmp_path / "in").rename(tmp_path / "away")
    successors = run("erase", recipe, "--where", f"id = '{SECRET}'", "--delete")["versions"]
    (tmp_path / "away").rename(tmp_path / "in")
    again = build(recipe)
    assert (again.published, again.segments_built, again.empty) == (False, 0, 1)
    assert build(recipe, redo=True).version == again.version
    assert (
        run("promote", f"{recipe}@{successors[first.version]}")["rolled_back_from"] == again.version
    )
    run("gc", recipe, "--keep", 1, "--delete")

    def is_clean(**settings):
        result = build(edit_recipe(recipe, **settings))
        return result.empty == 1 and not holding(files_in(tmp_path / "out"))

    write_tokenizer(tmp_path / "more.json", [*ALPHABET, "ß"])
    assert is_clean(tokenizer="more.json")
    (tmp_path / "clean.py").write_text(
        "def loud(texts):\n    return [one + '!' for one in texts]\n"
    )
    (tmp_path / "in/a.jsonl").rename(tmp_path / "in/moved.jsonl")
    assert is_clean(sources={"web": {"files": "in", "edit": "clean.py:loud"}})


def test_no_build_goes_on_without_a_whole_ledger(tmp_path):
    _, recipe = plain(tmp_path)
    run("erase", recipe, *PHRASE, "--delete")
    run("gc", recipe, "--keep", 1, "--delete")
    whole = (ledger := tmp_path / "out/erased.json").read_text()
    changed = whole.replace(str(one := json.loads(whole)["hashes"][0]), str(one ^ 1))
    for content in (whole[:40], "{}", changed, None):
        ledger.write_text(content) if content else ledger.unlink()
        with pytest.raises(DatasetError, match=r"would come back\. Copy .*/data/erased\.json"):
            build(recipe, redo=True)
    shutil.copy(tmp_path / "out/data/erased.json", ledger)
    assert build(recipe, redo=True).empty == 1
    assert holding(files_in(tmp_path / "out")) == []


def test_a_record_stays_out_when_its_edit_goes(tmp_path):
    (tmp_path / "clean.py").write_text(
        "def loud(texts):\n    return [one + '!' for one in texts]\n"
    )
    _, recipe = plain(tmp_path, sources={"web": {"files": "in", "edit": "clean.py:loud"}})
    run("erase", recipe, *PHRASE, "--delete")
    assert build(edit_recipe(recipe, sources={"web": {"files": "in"}})).empty == 1
    # Another record now stands where it stood.
    write_shard(tmp_path / "in/a.jsonl", [*pages("a"), page("new"), *pages("b", 3)])
    assert build(recipe).empty == 0


def test_a_record_stays_out_under_another_text_and_takes_no_equal_label_along(tmp_path):
    sources = {"web": {"files": "in"}, "sites": {"files": "in", "text": "site"}}
    _, recipe = plain(tmp_path, sources=sources)
    gone = erase_and_compare(tmp_path / "out", *PHRASE)["documents"]
    assert [(one[0], one[4]) for one in gone] == [("sites", SECRET), ("web", SECRET)]
    assert not build(recipe, redo=True).published
    assert (
        build(edit_recipe(recipe, sources={"web": {"files": "in", "text": "{url} {text}"}})).empty
        == 1
    )
    assert holding(files_in(tmp_path / "out")) == []


def test_a_printed_recipe_says_how_another_output_leaves_the_erased_out(tmp_path):
    _, recipe = plain(tmp_path)
    assert "erased" not in run("show", recipe, "--recipe")["recipe"]
    (new,) = run("erase", recipe, *PHRASE, "--delete")["versions"].values()
    assert (
        "unless it starts with this one's erased.json" in run("show", recipe, "--recipe")["recipe"]
    )
    (tmp_path / "other").mkdir()
    shutil.copy(tmp_path / "out/erased.json", tmp_path / "other")
    assert build(edit_recipe(recipe, output="other")).version == new


def test_a_conversation_stays_out_under_another_template_and_its_prompt_stays_in(tmp_path):
    talks = [[user("hi"), assistant(answer)] for answer in ("hello", SECRET, "good day", "hey")]
    build(recipe := chat_recipe(tmp_path, records(*talks)))
    assert len(erase_and_compare(tmp_path / "out", *PHRASE)["documents"]) == 1
    assert not build(recipe, redo=True).published
    write_chat_tokenizer(tmp_path / "other", CHATML.replace("~ m.role ~", "~ m.role | upper ~"))
    edit_recipe(recipe, tokenizer="other")
    for order in (talks, talks[::-1]):
        write_shard(tmp_path / "in/chat.jsonl", records(*order))
        assert build(recipe).documents == 3
        run("gc", recipe, "--keep", 1, "--delete")
    assert holding(files_in(tmp_path / "out")) == []


def test_only_true_copies_go_where_all_records_share_a_line(tmp_path):
    near = [page("near", prose(0) + " other"), page("twin", prose("a-3") + " too")]
    write_shard(tmp_path / "in/all.json", json.dumps([*pages("a"), BAD, *near]))
    build(recipe := write_recipe(tmp_path, curate={"dedup": "near"}))
    for name in (SECRET, "near"):
        listed = run("erase", recipe, "--where", f"id = '{name}'")["documents"]
        assert [one[4] for one in listed] == [SECRET, "near"]


def test_an_empty_or_wide_selection_changes_nothing(tmp_path):
    _, recipe = plain(tmp_path)
    before = files_in(tmp_path / "out/data", tmp_path / "out/versions")
    for selection, message in [
        ((), "No stored document"),
        (("--phrase", "nowhere"), "No stored document"),
        (("--phrase", ""), "no letter or digit"),
        (("--where", "url = 'x'"), "no column url"),
        (("--where", "true"), "add --at-most 28"),
        (("--where", "true", "--at-most", 27), "add --at-most 28"),
    ]:
        with pytest.raises(UsageError, match=message):
            run("erase", recipe, *selection, "--delete")
    assert files_in(tmp_path / "out/data", tmp_path / "out/versions") == before
    erase_and_compare(tmp_path / "out", "--where", "true", "--at-most", 28)
    assert contents(recipe) == []


def test_a_version_without_the_column_is_searched_for_copies(tmp_path):
    first, recipe = plain(tmp_path)
    build(edit_recipe(recipe, sources={"web": {"files": "in", "columns": ["url"]}}))
    receipt = erase_and_compare(tmp_path / "out", "--where", f"url = '{SECRET}.org'")
    assert (receipt["unsearched"], len(receipt["versions"])) == ([f"{first.version}/web"], 2)
    second = run(
        "erase",
        recipe,
        "--where",
        "text_hash in (select min(text_hash) from documents)",
        "--delete",
    )
    assert [one["documents"] for one in second["erasures"]] == [1, 1]
    with pytest.raises(DatasetError, match=second["versions"][receipt["versions"][first.version]]):
        corpusops.load(recipe, first.version[:6])


def test_a_running_job_and_a_saved_cursor_stop_and_say_why(tmp_path):
    first, recipe = plain(tmp_path)
    blocks = corpusops.load(recipe)["train"]
    loader = corpusops.Loader(blocks, batch_size=2)
    assert len([blocks[at] for at in range(len(blocks))]) == len(list(blocks))
    cursor = loader.state_dict()
    (new,) = run("erase", recipe, *PHRASE, "--delete")["versions"].values()
    time.sleep(0.1)
    for read in (
        lambda: blocks[0],
        lambda: next(iter(loader)),
        lambda: corpusops.load(recipe, first.version),
    ):
        with pytest.raises(DatasetError, match=f"were erased. Version {new}"):
            read()
    with pytest.raises(UsageError, match=f"saved on train of version {first.version}"):
        corpusops.Loader(corpusops.load(recipe)["train"], batch_size=2).load_state_dict(cursor)


def test_it_waits_for_a_build_or_gc_and_refuses_a_damaged_version(tmp_path):
    first, recipe = plain(tmp_path)
    store = Store(str(tmp_path / "out"))
    with collecting(store), pytest.raises(TransientError, match="is running"):
        run("erase", recipe, *PHRASE, "--delete")
    planned = make_plan(load_recipe(recipe), Options(), this_process())
    with pytest.raises(TransientError, match="A build is under way"):
        run("erase", recipe, *PHRASE, "--delete")
    run_stages(planned)
    shutil.rmtree(tmp_path / "out/data/tokens")
    with pytest.raises(DatasetError, match=f"In version {first.version}: .*--repair"):
        run("erase", recipe, "--where", f"id = '{SECRET}'", "--delete")
    run("verify", recipe, "--repair", "--workers", 1)
    assert len(run("erase", recipe, *PHRASE, "--delete")["documents"]) == 1


def test_a_worker_that_was_taken_for_dead_stores_nothing(tmp_path, monkeypatch):
    _, recipe = plain(tmp_path)
    monkeypatch.setattr(erased, "_TRUSTED_SECONDS", -1)

    def stand_still(progress):
        if getattr(progress, "documents", 0) and (tmp_path / "out/work/live").exists():
            shutil.rmtree(tmp_path / "out/work/live")
            run("erase", recipe, *PHRASE, "--delete")

    with pytest.raises(DatasetError, match="erased while this run stood still"):
        build(recipe, redo=True, watch=stand_still)
    assert holding(files_in(tmp_path / "out")) == []


def test_exports_of_dropped_versions_go_and_clean_and_foreign_ones_stay(tmp_path):
    _, recipe = plain(tmp_path, exports={"megatron": "exports"})
    other = write_recipe(
        tmp_path, "other.yaml", output="other", blocks={"size": 8}, exports={"megatron": "exports"}
    )
    foreign = build(other).exports[0].location
    # As an earlier release left it.
    shutil.rmtree(tmp_path / "out/exported")
    write_shard(tmp_path / "in/c.jsonl", pages("d", 2))
    moved = build(recipe).exports[0].location
    shutil.move(moved, tmp_path / "moved")
    write_shard(tmp_path / "in/a.jsonl", [*pages("a"), *pages("b", 3)])
    clean = build(recipe).exports[0].location
    run("gc", recipe, "--keep", 2, "--delete")
    receipt = run("erase", recipe, *PHRASE, "--delete")
    assert (len(receipt["exports"]), receipt["exports_not_found"]) == (1, [moved])
    assert set(map(str, (tmp_path / "exports").iterdir())) == {foreign, clean}


@pytest.mark.ci
@pytest.mark.parametrize(
    ("number", "name"),
    [(1, "modes"), (1, "daily"), *((2, one) for one in ("columns", "copies", "chat", "daily"))],
)
def test_the_outputs_of_earlier_releases_can_be_erased_from(tmp_path, number, name):
    with zipfile.ZipFile(HERE / f"format_{number}.zip") as archive:
        archive.extractall(tmp_path)
    receipt = erase_and_compare(tmp_path / name, "--where", "line = 2", "--at-most", 99)
    assert receipt["versions"]
    left = b"".join(files_in(tmp_path / name).values())
    assert not [one for one in receipt["documents"] if one[4] and f'"{one[4]}"'.encode() in left]


def test_a_held_version_stays_held_and_its_typed_columns_can_be_repaired(tmp_path):
    table = pa.Table.from_pylist([*pages("a"), BAD, page("none") | {"meta": None, "text": ""}])
    table = table.append_column("rare", pa.array([None] * 12 + [SECRET, None]).dictionary_encode())
    (tmp_path / "in").mkdir()
    pq.write_table(table, tmp_path / "in/a.parquet")
    source = {"files": "in", "columns": ["meta", "rare"], "keep_empty": True, "split": "train"}
    write_shard(tmp_path / "in/b.jsonl", pages("b", 30))
    build(recipe := write_recipe(tmp_path, sources={"web": source}))
    (tmp_path / "in/b.jsonl").unlink()
    version = held(recipe).version
    new = erase_and_compare(tmp_path / "out", *PHRASE)["versions"][version]
    assert holding(files_in(tmp_path / "out")) == []
    assert [one["version"] for one in run("versions", recipe) if one["held"]] == [new]
    shutil.rmtree(tmp_path / "out/data/columns")
    run("verify", f"{recipe}@{new}", "--repair", "--workers", 1)
    assert run("promote", f"{recipe}@{new}")["accepted"]


def test_a_successor_is_the_version_that_its_shards_now_give(tmp_path):
    write_shard(tmp_path / "in/near.jsonl", [page("near", prose(0) + " other")])
    source = {"files": "in", "columns": ["url"], "where": "id != 'a-1'"}
    _, recipe = plain(tmp_path, sources={"web": source}, curate={"dedup": "near"})
    (new,) = erase_and_compare(tmp_path / "out", *PHRASE)["versions"].values()
    shutil.rmtree(tmp_path / "out/data")
    run("verify", recipe, "--repair", "--workers", 1)
    assert build(recipe).version == new


def test_a_repair_that_would_sample_otherwise_names_the_erase(tmp_path):
    _, recipe = plain(tmp_path, curate={"mix": {"tokens": 4000, "shares": {"web": 1}}})
    run("erase", recipe, "--where", "split = 'train' and copies > 0", "--delete", "--at-most", 20)
    shutil.rmtree(tmp_path / "out/data/verdicts")
    with pytest.raises(InputError, match="decided before an erase"):
        run("verify", recipe, "--repair", "--workers", 1)


def test_an_export_that_an_erase_overtakes_leaves_nothing(tmp_path, monkeypatch):
    _, recipe = plain(tmp_path)
    planned, upload = plan_export(recipe, "megatron", tmp_path / "exports"), Store.upload

    def late(store, spool, path):
        """As in a bucket, where a part's spool is not in the folder that is deleted."""
        monkeypatch.setattr(Store, "upload", upload)
        run("erase", recipe, *PHRASE, "--delete")
        store.write_bytes(path, SECRET.encode())

    monkeypatch.setattr(Store, "upload", late)
    with pytest.raises(DatasetError, match="were erased"):
        Exports([planned], 1).write(DEFAULT_LOGIN, 0, lambda _: None)
    assert files_in(tmp_path / "exports") == {}


def test_a_later_stage_and_a_text_export_lose_the_document_too(tmp_path):
    first, recipe = plain(tmp_path)
    run("tag", recipe, "stage1")
    write_shard(tmp_path / "more/a.jsonl", [*pages("e"), BAD])
    later = {"sources": {"more": {"files": "more"}}, "curate": {"after": first.version}}
    build(edit_recipe(recipe, **later))
    run("export", f"{recipe}@stage1", "--format", "jsonl", "--workers", 1, "--to", tmp_path / "to")
    assert holding(files_in(tmp_path / "to"))
    receipt = erase_and_compare(tmp_path / "out", *PHRASE)
    assert holding(files_in(tmp_path / "out", tmp_path / "to")) == []
    with pytest.raises(DatasetError, match=receipt["versions"][first.version]):
        build(recipe)
    rows = rows_of(tmp_path / "out")
    shutil.rmtree(tmp_path / "out/data/tokens")
    for name in ("stage1", "latest"):
        run("verify", f"{tmp_path}/out@{name}", "--repair", "--workers", 1)
    assert run("gc", recipe, "--keep", 0, "--delete")["dropped"] == []
    build(edit_recipe(recipe, curate={"after": "stage1"}))
    assert rows_of(recipe) == rows
    assert holding(files_in(tmp_path / "out")) == []


def test_a_new_shard_of_erased_pages_is_not_held_for_being_empty(tmp_path):
    _, recipe = plain(tmp_path)
    run("erase", recipe, *PHRASE, "--delete")
    write_shard(tmp_path / "in/again.jsonl", [BAD])
    assert build(recipe).empty == 2


def test_a_near_copy_that_a_later_stage_had_seen_goes_too(tmp_path):
    plain(tmp_path)
    run("tag", recipe := tmp_path / "recipe.yaml", "stage1")
    near = page(f"{SECRET}-near", prose(0) + " other")
    write_shard(tmp_path / "more/a.jsonl", [*pages("e"), near])
    curate = {"after": "stage1", "dedup": "near"}
    edit_recipe(recipe, sources={"more": {"files": "more"}}, splits={"train": 1}, curate=curate)
    build(recipe)
    query = f"select dropped, match_shard, match_line from documents where id = '{near['id']}'"
    assert [*run("sql", recipe, query)[0].values()] == ["seen", "a.jsonl", 13]
    run("erase", recipe, *PHRASE, "--delete")
    build(recipe)
    assert holding(files_in(tmp_path / "out")) == []


def test_a_rollback_stands_against_what_a_build_makes_of_the_successor(tmp_path):
    good, recipe = plain(tmp_path, curate={"mix": {"tokens": 9000, "shares": {"web": 1}}})
    write_shard(tmp_path / "in/spam.jsonl", pages("spam", 3))
    bad = build(recipe)
    run("promote", f"{recipe}@{good.version}")
    successors = run("erase", recipe, *PHRASE, "--delete")["versions"]
    assert build(recipe).version != successors[bad.version]
    assert corpusops.load(recipe).version == successors[good.version]
    write_shard(tmp_path / "in/spam.jsonl", pages("mended", 3))
    assert build(recipe).version == corpusops.load(recipe).version


@pytest.mark.parametrize("listed", ["a-1.org", f"{SECRET}.org"])
def test_a_list_is_kept_for_its_check_unless_it_names_the_document(tmp_path, listed):
    (tmp_path / "listed.txt").write_text(f"{listed}\n")
    _, recipe = plain(tmp_path, curate={"exclude": {"files": "listed.txt", "by": "url"}})
    run("erase", recipe, *PHRASE, "--delete")
    assert holding(files_in(tmp_path / "out")) == []
    if SECRET not in listed:
        (tmp_path / "listed.txt").write_text("a-2.org\n")
        assert "has lost the one entry" in str(held(recipe))
        shutil.rmtree(tmp_path / "out/data/verdicts")
        run("verify", recipe, "--repair", "--workers", 1)


def test_the_receipt_names_a_source_that_does_not_keep_the_column(tmp_path):
    write_shard(tmp_path / "more/a.jsonl", [page("other") | {"url": BAD["url"]}])
    sources = {"web": {"files": "in", "columns": ["url"]}, "more": {"files": "more"}}
    first, recipe = plain(tmp_path, sources=sources)
    receipt = run("erase", recipe, "--where", f"url = '{BAD['url']}'")
    assert receipt["unsearched"] == [f"{first.version}/more"]
