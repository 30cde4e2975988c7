"""The Curation page, its examples and the search, held against the table `documents`."""

import json
import shlex

import pytest

import corpusops
from corpusops.report import examples, scans, search
from corpusops.report.curation import curation_page
from corpusops.report.examples import document_page, examples_page
from corpusops.report.figures import percent
from corpusops.report.marking import differences, occurrences
from corpusops.report.search import search_page
from corpusops.report.version import report_page, version_page
from corpusops.store.catalog import open_manifest
from tests.helpers import run_cli, write_recipe, write_shard
from tests.report.datasets import JAPANESE, LONG_NAME, prose, write_curated
from tests.report.pages import HOSTILE, HOSTILE_NAME, Page, words

AMPLE = 600
"""Seconds, so that a busy machine changes no result."""


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("curated")
    corpusops.build(recipe := write_recipe(folder, **write_curated(folder)), workers=1)
    return recipe


@pytest.fixture(scope="module")
def version(recipe):
    return open_manifest(recipe)


@pytest.fixture(scope="module")
def table(recipe):
    return corpusops.load(recipe).sql("select * from documents")


def figures(row):
    return [int(cell.replace(",", "").replace("−", "-")) for cell in row[-2:]]


def sums(rows, copies=1):
    return [int((rows.num_tokens * copies).sum()), int((rows.num_tokens * 0 + copies).sum())]


def places(rows):
    return sorted(f"{one.source}/{one.shard}:{one.line}" for one in rows.itertuples())


def shown(page, path="div[@class='pair']/article[1]"):
    return page.texts(f"{path}//dd[@class='place']")


def test_each_sources_chart_adds_up_from_read_to_trained_on(version, table):
    page = Page(curation_page(*version, seconds=AMPLE))
    for at, source in enumerate(("web", LONG_NAME), 1):
        own = table[table.source == source]
        steps = {row[0]: figures(row) for row in page.rows(f"source-{at}")}
        train = own[own.split == "train"]
        assert steps.pop("read") == sums(own)
        assert steps.pop("kept") == sums(own[own.copies > 0])
        assert steps.pop("trained on") == sums(train, train.copies)
        for reason, rows in own.groupby("dropped"):
            assert steps[reason.replace("_", " ")] == [-one for one in sums(rows)]
        changes = [sum(column) for column in zip(sums(own), *steps.values(), strict=True)]
        assert changes == sums(train, train.copies)
    assert len(page.rows("source-1")) == 10
    assert "null for 1 of the filtered" in page.text()


def test_the_mix_the_leaks_the_lists_and_the_largest_groups(version, table):
    page, train = Page(curation_page(*version, seconds=AMPLE)), table[table.split == "train"]
    made = (train.num_tokens * train.copies).groupby(train.source).sum()
    books = table[table.source == LONG_NAME].num_tokens.sum()
    own, share = made[LONG_NAME], f"{made[LONG_NAME] / made.sum():.1%}".replace(".0", "")
    times = f"{own / books:.2f}"
    assert page.rows("mix")[1] == [LONG_NAME, "40%", share, f"{own:,}", f"{books:,}", times]
    assert page.rows("evaluations") == [["quiz", "3", "0", "1", "33.3%", "1"]]
    assert page.rows("exclusions") == [["id", "2", "1"]]
    groups = page.rows("groups")
    assert [row[1] for row in groups] == ["3", "1", "1"]
    assert sorted(row[0] for row in groups) == places(table[table.duplicates > 0])
    assert prose(0).startswith(groups[0][4])


def test_every_link_opens_all_the_documents_with_that_verdict(version, table):
    links = Page(curation_page(*version)).links("*[@id='source-1']//a")
    assert len(links) == 7
    for query in links.values():
        verdict, own = query["verdict"], table[table.source == query["source"]]
        own = own[own.copies > 0] if verdict == "kept" else own[own.dropped == verdict]
        pages = range(1, -(-len(own) // examples.EXAMPLES) + 1)
        found = [Page(examples_page(*version, verdict, "web", None, n, AMPLE)) for n in pages]
        assert sorted(place for page in found for place in shown(page)) == places(own)
    repeated = Page(examples_page(*version, "repeated", seconds=AMPLE))
    assert sorted(shown(repeated)) == places(table[table.copies > 1])
    assert "No document has this verdict" in Page(examples_page(*version, "too_long")).text()


def test_an_example_has_its_rule_its_columns_and_its_text_as_text(version):
    page = Page(examples_page(*version, "filtered", "web", seconds=AMPLE))
    assert page.texts("*[@id='rules']//dd") == ["score > 0.5"]
    card = next(one for one in page.all("article") if "poor-" in words(one))
    name = words(card.find(".//dd[@class='id']"))
    fields = {words(key): words(value) for key, value in card.find("dl[@class='fields']")}
    assert fields == {"score": "0.1", "url": f"{HOSTILE}/{name}"}
    assert card.find("div").text == f"{HOSTILE} poor {prose(100 + int(name[-1]), 9)}"
    assert len(page.all("script")) == 1
    leak = Page(examples_page(*version, "contaminated", None, "quiz", seconds=AMPLE))
    assert leak.texts("dd[@class='item']") == ["quiz/quiz.jsonl:2"]
    assert leak.texts("article//mark")[0].lstrip(": ") == prose(200)
    assert leak.texts("div[@class='text']")[0].startswith("… ")


def test_a_duplicate_stands_beside_its_twin_and_their_difference_is_marked(version, table):
    for pair in Page(examples_page(*version, "duplicate", seconds=AMPLE)).all("*[@class='pair']"):
        dropped, kept = pair
        assert dropped.find("div").text == kept.find("div").text
        assert words(dropped.find(".//dd")) == "duplicate" and "duplicates" in words(kept)
    near = Page(examples_page(*version, "near_duplicate", seconds=AMPLE))
    assert sorted(near.texts("article//mark")) == sorted(["zebra", prose(2).split()[50]])
    assert near.texts("i[@class='folded']") == ["[26 equal words]"] * 2
    assert any(HOSTILE_NAME in place for place in shown(near, "article"))

    kept = table[table.duplicates == 3]
    group = Page(document_page(*version, int(kept.index[0]), seconds=AMPLE))
    assert group.all("*[@id='document']//*[@class='text']")[0].text == prose(0)
    assert len(set(shown(group))) == 3
    assert set(shown(group, "div[@class='pair']/article[2]")) == set(places(kept))


@pytest.mark.parametrize(
    ("text", "old", "new", "marked"),
    [(JAPANESE, "名前", "名字", "前"), ("यह मेरा घर है और दिल बहुत बड़ा है उस का", "दिल", "दाल", "दिल")],
)
def test_words_differ_as_they_do_for_dedup_in_any_script(text, old, new, marked):
    assert [text[a:b] for a, b, _ in differences(text, text.replace(old, new))] == [marked]


def test_a_phrase_is_marked_only_as_whole_words():
    text = "An artist's part: ART, art déco"
    assert [text[a:b] for a, b, _ in occurrences(text, "art")] == ["ART", "art"]
    assert [JAPANESE[a:b] for a, b, _ in occurrences(JAPANESE, "名前")] == ["名前"]


def test_each_page_of_a_long_near_duplicate_is_compared(version, table, monkeypatch):
    monkeypatch.setattr(examples, "PAGE_TOKENS", 100)
    monkeypatch.setattr(examples, "_OVERLAP", 50)
    near = table[table.dropped == "near_duplicate"]
    pages = [Page(document_page(*version, int(near.index[0]), n)) for n in (1, 2, 3, 4)]
    marked = [sorted(page.texts("article//mark")) for page in pages]
    assert marked == [[], [], sorted(["zebra", prose(2).split()[50]]), []]
    assert "Tokens 1 to 150 are compared here" in pages[0].text("twins")
    assert pages[0].texts("dd[@class='similarity']")[0] == percent(near.similarity.iloc[0])
    assert "dedup.threshold" in pages[0].text("dropped-by")


def test_a_document_opens_at_the_phrase_that_found_it_even_across_pages(version, monkeypatch):
    monkeypatch.setattr(examples, "PAGE_TOKENS", 100)
    phrase = " ".join(prose(5).split()[48:52])
    (query,) = Page(search_page(*version, phrase.upper(), seconds=AMPLE)).links("dd/a").values()
    page = Page(document_page(*version, int(query["number"]), phrase=query["q"]))
    assert page.texts("mark") == [phrase] and "201 to 300" in page.text()


def test_a_leak_is_marked_unless_its_page_was_opened_for_a_phrase(version, table):
    (number,), phrase = table.index[table.dropped == "contaminated"], prose(199, 3)
    assert prose(200) in Page(document_page(*version, number)).texts("mark")[0]
    assert Page(document_page(*version, number, phrase=phrase)).texts("mark") == [phrase]


def test_an_id_that_was_searched_as_a_phrase_gets_a_hint(version):
    (query,) = (
        Page(search_page(*version, "good-7", seconds=AMPLE)).links("*[@id='hint']/a").values()
    )
    assert shown(Page(search_page(*version, query["q"], query["by"]))) == ["web/a.jsonl:8"]


def test_a_long_document_has_pages(version, monkeypatch):
    monkeypatch.setattr(examples, "PAGE_TOKENS", 100)
    pages = (Page(document_page(*version, 5, page)) for page in range(1, 5))
    assert "".join(page.all("*[@class='text']")[0].text for page in pages) == prose(5)


def test_the_version_and_the_report_account_for_what_was_dropped_with_no_text(version, table):
    report, page = Page(report_page(*version)), Page(curation_page(*version, seconds=AMPLE))
    kept, dropped = sums(table[table.copies > 0]), sums(table[table.copies == 0])
    for one in (Page(version_page(*version)), report):
        expected = [f"{n:,}" for n in (kept[1], dropped[1], kept[0], dropped[0])]
        assert one.rows("kept")[-1][1:5] == expected
        assert "score > 0.5" in one.text("rules")
    for name in ("source-1", "mix", "evaluations"):
        assert report.rows(name) == page.rows(name)
    assert report.rows("groups") == [row[:4] for row in page.rows("groups")]
    assert prose(0)[:11] not in report.text() and "good-" not in report.text()
    assert not [one for one in report.root.iter() if {"href", "src"} & set(one.attrib)]


def test_a_phrase_finds_dropped_documents_too_page_by_page(version, table, monkeypatch):
    monkeypatch.setattr(search, "RESULTS", 5)
    pages = [Page(search_page(*version, "SCRIPT, poor", "phrase", n, AMPLE)) for n in (1, 2)]
    poor = table[table.id.str.startswith("poor", na=False)]
    assert [page.text("found") for page in pages] == [
        "At least 6 documents found.",
        "8 documents found.",
    ]
    assert sorted(place for page in pages for place in shown(page)) == places(poor)
    assert pages[0].texts("mark") == ["script> poor"] * 5
    assert pages[0].texts("dd[@class='verdict']") == ["filtered"] * 5
    numbers = [int(one["number"]) for one in pages[1].links("dd/a").values()]
    assert numbers == list(poor.index[5:])


@pytest.mark.parametrize(
    ("query", "by", "found"),
    [
        ("good-7", "id", ["web/a.jsonl:8"]),
        (f"{LONG_NAME}/a.jsonl:3", "id", [f"{LONG_NAME}/a.jsonl:3"]),
        ("good", "id", []),
        ("' or true --", "id", []),
        ("select * from documents", "phrase", []),
        (f'">{HOSTILE}', "id", []),
    ],
)
def test_a_query_is_only_ever_a_phrase_or_an_id(version, query, by, found):
    page = Page(search_page(*version, query, by, seconds=AMPLE))
    assert (shown(page), page.all("input[@id='q']")[0].get("value")) == (found, query)
    assert len(page.all("script")) == 1


def test_a_phrase_with_no_word_is_explained(version):
    assert "has no letter or digit" in Page(search_page(*version, "?!")).text("problem")


def test_a_scan_that_runs_out_of_time_says_so_and_gives_a_command(version, monkeypatch):
    monkeypatch.setattr(scans, "_STEP_SEGMENTS", 1)
    pages = [
        curation_page(*version, seconds=0),
        examples_page(*version, "excluded", seconds=0),
        search_page(*version, "copy-3", "id", seconds=0),
        search_page(*version, "-zebra", seconds=0),
    ]
    for page in map(Page, pages):
        assert page.links("a[@id='longer']")["Look for longer"]["longer"] == "1"
    for page, name in zip(map(Page, pages[2:]), ("copy-3", "id near"), strict=True):
        assert page.text("found") == "No document found."
        assert name in run_cli(*shlex.split(page.all("pre")[0].text)[1:]).stdout


def test_documents_that_share_a_line_are_told_apart(tmp_path):
    write_shard(tmp_path / "in/a.txt", "one red|two red|two red")
    source = {"files": "in", "separator": "|"}
    recipe = write_recipe(tmp_path, sources={"web": source}, curate={"dedup": "exact"})
    corpusops.build(recipe, workers=1)
    page = Page(examples_page(*open_manifest(recipe), "duplicate"))
    assert page.texts("*[@class='text']") == ["two red"] * 2
    found = Page(search_page(*open_manifest(recipe), "red", seconds=AMPLE)).all("dd/a")
    assert [one.get("href").split("&")[1] for one in found] == [f"number={n}" for n in range(3)]


def test_no_duplicate_stands_beside_another_text_of_its_twins_line(tmp_path):
    texts = [prose(0), prose(1), prose(2), prose(1), prose(0), f"{prose(2)} zebra"]
    write_shard(tmp_path / "in/a.json", json.dumps([{"text": text} for text in texts]))
    corpusops.build(recipe := write_recipe(tmp_path, curate={"dedup": "near"}), workers=1)
    version = open_manifest(recipe)
    exact = Page(examples_page(*version, "duplicate")).all("*[@class='pair']")
    pairs = sorted([card.find("div").text for card in pair] for pair in exact)
    assert pairs == sorted([prose(seed)] * 2 for seed in (0, 1))
    near = Page(examples_page(*version, "near_duplicate"))
    assert len(near.all("article")) == 1
    assert "Its twin is one of several documents on line 1 of web/a.json." in near.text()
    assert "the other documents on its line" in Page(document_page(*version, 0)).text("twins")


def test_the_command_of_an_unfinished_page_lists_just_that_pages_documents(tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "_STEP_SEGMENTS", 1)
    for source, seed in (("web", 0), ("books", 1)):
        for name in (HOSTILE_NAME, "b.jsonl", "c.jsonl"):
            write_shard(tmp_path / source / name, [{"text": prose(seed)}])
    sources = {name: {"files": name} for name in ("web", "books")}
    recipe = write_recipe(tmp_path, sources=sources, curate={"dedup": "exact"}, splits={"train": 1})
    corpusops.build(recipe, workers=1)
    version, data = open_manifest(recipe), corpusops.load(recipe)
    kept = data.sql("select * from documents").query("source == 'web' and duplicates > 0").index[0]
    for page in (
        examples_page(*version, "duplicate", "web", seconds=0),
        document_page(*version, int(kept), seconds=0),
    ):
        query = shlex.split(Page(page).all("pre")[0].text)[-1]
        assert list(data.sql(query).source) == ["web"] * 2


def test_a_column_named_excerpt_keeps_its_own_value_in_a_search(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", [{"text": "one red fox", "excerpt": "its own"}])
    source = {"files": "in", "columns": ["excerpt"]}
    corpusops.build(recipe := write_recipe(tmp_path, sources={"web": source}), workers=1)
    page = Page(search_page(*open_manifest(recipe), "red", seconds=AMPLE))
    assert (page.texts("dl[@class='fields']//dd"), page.texts("mark")) == (["its own"], ["red"])


def test_a_version_with_no_rules_says_so_and_can_be_searched(project):
    corpusops.build(project, workers=1)
    assert "keeps every document" in Page(curation_page(*open_manifest(project))).text()
    assert shown(Page(search_page(*open_manifest(project), "1-59", "id"))) == ["web/s1.jsonl.gz:60"]
