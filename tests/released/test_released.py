"""What a release stored must open whole, verify, be repaired and be reused, for good.

These tests go through the commands and the manual's Python names, so they outlast any rewrite.
"""

import json
import zipfile

import pyarrow.parquet as pq
import pytest
import tokenizers
from click.testing import CliRunner
from xxhash import xxh3_64_hexdigest

import corpusops
from corpusops.cli.app import app
from corpusops.tokenizer.engine import Engine
from tests.helpers import write_recipe
from tests.released import format_1, format_2, reading
from tests.released.reading import BUCKET, DAYS, HERE
from tests.storage.bucket import bucket_fixture  # noqa: F401

NOTES = {number: json.loads((HERE / f"format_{number}.json").read_text()) for number in (1, 2)}
EVERY_VERSION = [(number, name) for number in NOTES for name in NOTES[number]["versions"]]
CURATED = [(2, name) for name in NOTES[2]["versions"]]


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def version_of(number, name):
    return NOTES[number]["versions"][name].split("@")[1]


@pytest.fixture
def copy(tmp_path, number):
    """The outputs, moved to a local disk."""
    with zipfile.ZipFile(HERE / f"format_{number}.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


@pytest.fixture
def original(bucket, monkeypatch, number):
    """The inputs, outputs and exports where they were built."""
    monkeypatch.setattr(tokenizers, "__version__", NOTES[number]["tokenizers"])
    with zipfile.ZipFile(HERE / f"format_{number}.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    reading.put_inputs(bucket, {name: files.pop(name) for name in list(files) if name[:3] == "in/"})
    for name, data in files.items():
        bucket.put(name, data)
    return bucket


def assert_whole(root, number, name):
    notes = NOTES[number]
    dataset = f"{root}/{notes['versions'][name]}"
    run("verify", dataset)
    assert reading.as_read(dataset) == notes["read"][name]
    if number == 1:
        return
    assert reading.as_traced(dataset) == notes["traced"][name]
    asked = notes["asked"][name]
    columns = ", ".join(f'"{column}"' for column in asked["columns"])
    rows = run("sql", dataset, f"select {columns} from documents order by source, shard, line")
    assert [json.dumps(list(row.values())) for row in rows] == asked["rows"]
    found = corpusops.load(dataset).find(format_2.PHRASE)
    assert found[format_2.FOUND].to_csv(index=False) == asked["found"]


@pytest.mark.parametrize(("number", "name"), EVERY_VERSION)
def test_a_version_is_whole_after_gc(copy, number, name):
    output = NOTES[number]["versions"][name].split("@")[0]
    assert run("gc", copy / output, "--keep", 10, "--delete")["dropped"] == []
    assert_whole(copy, number, name)


@pytest.mark.parametrize(("number", "name"), EVERY_VERSION)
def test_a_version_gives_its_report_and_an_export(copy, number, name):
    data = corpusops.load(dataset := copy / NOTES[number]["versions"][name])
    run("report", dataset, "--output", page := copy / "report.html")
    sources = data.sql("select distinct source from documents")["source"]
    assert all(word in page.read_text() for word in [version_of(number, name), *sources])
    run("export", dataset, "--format=parquet", "--split=train", "--workers=1", "--to", copy / "to")
    (file,) = copy.glob("to/**/*.parquet")
    rows, blocks = pq.read_table(file).to_pylist(), data["train"]
    assert [row["input_ids"] for row in rows] == [blocks[at].tolist() for at in range(len(blocks))]
    for at, row in enumerate(rows):
        assert [one != -100 for one in row.get("labels", blocks[at])] == blocks.mask(at).tolist()


@pytest.mark.parametrize(("number", "name"), [(1, "none"), (2, "mix")])
def test_a_saved_cursor_goes_on_with_the_same_batches(copy, number, name):
    loader = reading.loader_of(corpusops.load(copy / NOTES[number]["versions"][name]))
    loader.load_state_dict(NOTES[number]["cursor"])
    assert reading.digest_of_batches(loader) == NOTES[number]["after_cursor"]


@pytest.mark.parametrize(("number", "trials"), [(1, ["trial"]), (2, [])])
def test_latest_the_dates_and_the_trial_keep_their_meaning(copy, number, trials):
    output, trials = copy / "daily", [version_of(number, name) for name in trials]
    listed = run("versions", output)
    assert [(one["version"], one["latest"], one["trial"], one["dates"]) for one in listed] == [
        *((trial, False, True, []) for trial in trials),
        (version_of(number, DAYS[1]), True, False, [DAYS[1]]),
        (version_of(number, DAYS[0]), False, False, [DAYS[0]]),
    ]
    assert run("gc", output, "--keep", 0, "--delete")["dropped"] == trials
    assert reading.as_read(f"{output}@{DAYS[0]}") == NOTES[number]["read"][DAYS[0]]
    assert reading.as_read(output) == NOTES[number]["read"][DAYS[1]]


@pytest.mark.parametrize(
    ("number", "name", "kind"),
    [
        *((1, "eos", kind) for kind in ("tokens", "index")),
        *((2, "columns", kind) for kind in ("tokens", "index", "columns", "verdicts")),
        *((2, "mix", kind) for kind in ("tokens", "index", "verdicts")),
        *((2, DAYS[0], kind) for kind in ("columns", "verdicts")),
        *((2, "chat", kind) for kind in ("masks", "tokens", "documents")),
    ],
)
@pytest.mark.ci
def test_lost_files_are_repaired(original, number, name, kind):
    output, version = NOTES[number]["versions"][name].split("@")
    original.remove(f"{output}/data/{kind}/")
    with pytest.raises(corpusops.CorpusOpsError, match="damaged file"):
        run("verify", f"{BUCKET}/{output}@{version}")
    run("verify", f"{BUCKET}/{output}@{version}", "--repair", "--workers=1")
    assert_whole(BUCKET, number, name)


@pytest.mark.parametrize("number", [2])
def test_plan_foresees_the_version_that_gives_columns_their_types(original, tmp_path):
    recipe = write_recipe(tmp_path, **format_2.RECIPES["columns"])
    assert run("plan", recipe)["outcome"] == "reindex"
    assert corpusops.build(recipe, 1).version != version_of(2, "columns")
    assert run("plan", recipe)["outcome"] == "unchanged"


@pytest.mark.parametrize("number", [1])
@pytest.mark.ci
def test_every_mode_is_rebuilt_to_its_version_with_nothing_tokenized(original, tmp_path):
    for mode in format_1.MODES:
        result = corpusops.build(write_recipe(tmp_path, **format_1.RECIPES[mode]), 1)
        assert (result.version, result.published) == (version_of(1, mode), False)
        assert (result.segments_built, result.rejected, result.latest_moved) == (0, 2, True)


@pytest.mark.parametrize("number", [1])
def test_the_days_are_rebuilt_after_gc_and_their_exports_stay(original, tmp_path):
    recipe = write_recipe(tmp_path, **format_1.RECIPES["daily"])
    exports = original.contents("exports")
    run("gc", f"{BUCKET}/daily", "--keep", 0, "--delete")
    original.configure(log=[])
    for day in DAYS:
        result = corpusops.build(recipe, 1, date=day)
        assert (result.version, result.published) == (version_of(1, day), False)
        assert (result.segments_built, len(result.exports)) == (0, 1)
    assert original.contents("exports") == exports
    assert not [one for one in original.requests("upload") if one["name"].startswith("exports")]


@pytest.mark.parametrize(("number", "name"), CURATED)
@pytest.mark.ci
def test_a_curated_recipe_gives_the_same_blocks_with_nothing_tokenized(original, tmp_path, name):
    """The version's name may differ, since it also covers how columns and verdicts are stored."""
    day = name if name in DAYS else None
    settings = format_2.RECIPES["daily" if day else name]
    run("gc", settings["output"], "--keep", 10, "--delete")
    # The mix lists its sampled source first, which is held today.
    result = corpusops.build(write_recipe(tmp_path, **settings), 1, date=day, accept=name == "mix")
    assert result.segments_built == 0
    dataset = f"{settings['output']}@{result.version}"
    assert reading.as_read(dataset)["blocks"] == NOTES[2]["read"][name]["blocks"]
    assert reading.as_traced(dataset) == NOTES[2]["traced"][name]
    assert_whole(BUCKET, 2, name)


@pytest.mark.parametrize("number", [2])
@pytest.mark.parametrize("redo", [False, True])
def test_conversations_that_read_as_they_did_keep_their_tokens(
    original, tmp_path, monkeypatch, redo
):
    encode, texts = Engine.encode, []

    def noted(engine, given, *more):
        texts.extend(given)
        return encode(engine, given, *more)

    monkeypatch.setattr(Engine, "encode", noted)
    result = corpusops.build(write_recipe(tmp_path, **format_2.RECIPES["chat"]), 1, redo=redo)
    assert result.version != version_of(2, "chat")
    assert any(text.count(b"[user]") == 2 for text in texts) == redo


@pytest.mark.parametrize(("number", "name"), EVERY_VERSION)
def test_a_version_gives_its_texts(copy, number, name):
    data = corpusops.load(copy / NOTES[number]["versions"][name])
    chats = [one.name for one in data.manifest.sources if one.chat]
    for source, text, stored in data.sql("select source, text, text_hash from documents").values:
        assert text if source in chats else xxh3_64_hexdigest(text.encode()) == stored
