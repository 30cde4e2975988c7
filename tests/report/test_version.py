"""A version's page, and the file that `corpusops report` makes of it."""

import json
import subprocess
import sys
from collections import Counter

import pytest

import corpusops
from corpusops.errors import InputError
from corpusops.report import figures, rejects
from corpusops.report.build import empty_page, stopped_page
from corpusops.report.rejects import rejects_page
from corpusops.report.version import report_page, version_page
from corpusops.store.catalog import open_manifest
from corpusops.store.store import Store
from tests.helpers import doc_code, edit_recipe, make_records, run_cli, write_recipe, write_shard
from tests.report.browser import browsing
from tests.report.pages import HOSTILE, HOSTILE_NAME, Page, split_rows

RECORDS = make_records(200)
FAULTY = '{"text": "ok"}\n{"text": ""}\n' + "{bad\n" * 7 + '{"text": 3}\n'


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's <i>")
    write_shard(folder / "in/a.jsonl", RECORDS)
    write_shard(folder / "odd" / HOSTILE_NAME, FAULTY)
    sources = {"web": {"files": "in"}, HOSTILE: {"files": "odd"}}
    splits = {"validation": 1, "train": 4, "never": 0}
    recipe = write_recipe(folder, sources=sources, splits=splits, max_rejected=0.1)
    corpusops.build(recipe, workers=1)
    return recipe


@pytest.fixture(scope="module")
def page(recipe):
    return Page(version_page(*open_manifest(recipe)))


def test_splits_are_the_manifests(recipe, page):
    (stored,) = recipe.parent.glob("out/versions/*/manifest.json")
    manifest = json.loads(stored.read_text())
    assert [row[:4] for row in page.rows("splits")] == split_rows(manifest)
    train = manifest["splits"]["train"]
    fill = train["num_tokens"] / (64 * train["num_examples"])
    fills = {row[0]: row[5] for row in page.rows("splits")}
    assert (fills["train"], fills["never"]) == (f"{fill:.1%}", "empty")
    assert "no BOS, EOS 2, pad 1" in page.text("tokenizer")


def test_every_record_is_accounted_for_and_rejects_have_their_place(page):
    tokens = sum(len(record["text"]) + 1 for record in RECORDS)
    assert page.rows("sources") == [
        ["web", "1", f"{tokens:,}", ">99.9%"],
        [HOSTILE, "1", "3", "<0.1%"],
    ]
    assert page.rows("records") == [
        ["web", "200", "200", "0", "0"],
        [HOSTILE, "10", "1", "1", "8"],
        ["All sources", "210", "201", "1", "8"],
    ]
    shard, listed = f"{HOSTILE}/{HOSTILE_NAME}", page.rows("rejects")
    assert listed[0] == ["not valid JSON", "7", shard, "3", str(FAULTY.index("{bad"))]
    assert [row[-2] for row in listed] == ["3", "4", "5", "6", "7", "10"]
    assert [script.text.count("alert") for script in page.all("script")] == [0]


def test_the_histogram_counts_each_document_under_its_length(page):
    lengths = [3, *(len(record["text"]) + 1 for record in RECORDS)]
    expected = Counter(2 ** (length.bit_length() - 1) for length in lengths)
    shown = {int(row[0].split()[0]): sum(map(int, row[1:])) for row in page.rows("lengths")}
    assert +Counter(shown) == expected
    heights = [float(bar.get("height")[:-1]) for bar in page.all("svg[@role='img']/rect")]
    assert heights == pytest.approx([100 * n / max(shown.values()) for n in shown.values()], abs=1)


def test_the_lines_of_python_load_this_version(page):
    exec(page.all("pre")[0].text, names := {})
    assert names["data"].version == page.text("version")
    assert next(iter(names["loader"]))["input_ids"].shape == (8, 64)


def test_the_report_is_that_page_with_no_link_and_no_script(recipe, page, tmp_path):
    write_recipe(tmp_path, "web.yaml", output=str(recipe.parent / "out"))
    (command,) = doc_code("guides/ui.md", "sh")
    done = run_cli(*command.split()[1:], "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["version"] == page.text("version")
    report = Page((tmp_path / "web.html").read_text())
    assert report.texts("section") == page.texts("section")
    assert not [one for one in report.root.iter() if {"href", "src"} & set(one.attrib)]
    assert not report.all("script")
    assert "default-src 'none'" in report.all("meta[@http-equiv]")[0].get("content")


def test_a_report_that_cannot_be_written_is_one_message(recipe, tmp_path):
    done = run_cli("report", recipe, "-o", tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert str(tmp_path) in done.stderr


def test_a_build_that_rejects_stopped_is_told_of_before_and_after_a_version(project):
    store, bad = Store(str(project.parent / "out")), "{bad\n"
    assert Page(empty_page(store)).texts("h1") == ["Nothing is published yet"]
    write_shard(project.parent / "in/z.jsonl", bad)
    with pytest.raises(InputError):
        corpusops.build(project, workers=1)
    assert "1 of 181 records" in Page(empty_page(store)).text("stopped")

    corpusops.build(edit_recipe(project, max_rejected=0.01), workers=1)
    assert Page(stopped_page(store)).text("stopped") is None
    write_shard(project.parent / "in/z.jsonl", bad * 3)
    with pytest.raises(InputError):
        corpusops.build(project, workers=1)
    assert Page(version_page(*open_manifest(project))).texts("a[@href='stopped']") == [
        "3 rejected records"
    ]
    assert len(Page(stopped_page(store)).rows("rejects")) == 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (figures.short(9_999), "9,999"),
        (figures.short(999_600), "1M"),
        (figures.short(15 * 10**12), "15T"),
        (figures.size(999.7), "1 kB"),
        (figures.percent(0, 0), "0%"),
        (figures.percent(99_999, 100_000), ">99.9%"),
        (figures.duration(3599.7), "1 h 0 min"),
        (figures.apart((0.99999, 0.999999)), ["0.99999", "0.999999"]),
        (figures.apart((1 / 3, 0.33334)), ["0.33333", "0.33334"]),
        (figures.apart((None, 1.0)), ["–", "1"]),
    ],
)
def test_figures_round_without_misleading(text, expected):
    assert text == expected


@pytest.mark.ci
@pytest.mark.parametrize("reading", ["sent"], indirect=True, scope="module")
def test_a_report_is_made_without_airflow_and_shows_in_a_browser_from_its_file(recipe, tmp_path):
    code = "import sys; sys.modules['airflow'] = None; from corpusops.cli.app import main; main()"
    command = [sys.executable, "-c", code, "report", recipe, "-o", tmp_path / "r.html"]
    subprocess.run(command, check=True)
    with browsing(viewport={"width": 360, "height": 700}) as page:
        requests, messages = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto((tmp_path / "r.html").as_uri())
        assert (requests, messages) == ([page.url], [])
        assert HOSTILE_NAME in page.inner_text("#rejects")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        colour = "getComputedStyle(document.documentElement).backgroundColor"
        light = page.evaluate(colour)
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(colour) != light


def test_the_reports_own_name_has_the_datasets(recipe, page, tmp_path):
    run_cli("report", recipe, cwd=tmp_path)
    assert [one.name for one in tmp_path.iterdir()] == [f"test-{page.text('version')}.html"]


def test_a_long_list_of_rejects_leads_on_to_all_of_them(recipe, page, monkeypatch):
    assert page.links("*[@id='rejects']//a")["7"]["reason"] == "not valid JSON"
    monkeypatch.setattr(rejects, "ROWS", 4)
    pages = [Page(rejects_page(*open_manifest(recipe), "not valid JSON", n)) for n in (1, 2)]
    assert [int(row[1]) for one in pages for row in one.rows("rejects")] == list(range(3, 10))


def test_mode_eos_speaks_of_no_block_size(project):
    corpusops.build(edit_recipe(project, blocks={"size": 128, "mode": "eos"}), workers=1)
    page = Page(version_page(*open_manifest(project)))
    assert page.tiles["Examples"] == ["180", "one document each"]
    assert "128 tokens" not in page.text()


def test_texts_that_train_shares_with_a_fixed_split_are_counted(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", RECORDS[:10])
    write_shard(tmp_path / "test.jsonl", RECORDS[7:20])
    sources = {
        "web": {"files": "in", "split": "train"},
        "ev": {"files": "test.jsonl", "split": "test"},
    }
    corpusops.build(recipe := write_recipe(tmp_path, sources=sources), workers=1)
    for make in (version_page, report_page):
        leak = Page(make(*open_manifest(recipe))).text("leak-1")
        assert leak.startswith("Train has 3 documents whose text is also in test")
