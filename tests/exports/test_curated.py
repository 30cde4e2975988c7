"""A curated version exports as it reads, and its card says how it was made."""

from collections import Counter
from pathlib import Path

import pytest
import yaml

import corpusops
from tests.exports.corpora import FORMATS, csv_rows, export, flat, parts_of
from tests.helpers import char_ids, write_recipe, write_shard

WEB = [f"page {n} " + "w" * (n % 7) for n in range(60)]
BOOKS = [f"book {n} " + "b" * (n % 5) for n in range(20)]
WHERE = "score > 0 and id <> '| <b>'"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two thirds of the pages once, and each book three times."""
    folder = tmp_path_factory.mktemp("curated")
    pages = [{"id": f"w{n}", "text": text, "score": n % 3} for n, text in enumerate(WEB)]
    write_shard(folder / "web/a.jsonl", pages)
    write_shard(folder / "books/a.jsonl", [{"text": text} for text in BOOKS])
    sources = {"web": {"files": "web", "where": WHERE}, "books": {"files": "books", "repeat": 3}}
    recipe = write_recipe(folder, sources=sources, splits={"train": 1}, segment_bytes=500)
    corpusops.build(recipe, workers=1)
    return corpusops.load(recipe)


def wanted():
    texts = [text for n, text in enumerate(WEB) if n % 3] + BOOKS * 3
    return Counter(tuple(char_ids([text])) for text in texts)


@pytest.mark.parametrize("shuffle", [None, 1])
@pytest.mark.parametrize("format", FORMATS)
def test_it_holds_every_copy_and_nothing_that_was_dropped(data, format, shuffle, tmp_path):
    result = export(data, format, tmp_path, file_bytes=900, shuffle=shuffle)
    rows = flat(parts_of(result, "train"))
    if format == "parquet":
        assert sorted(rows) == sorted(block.tolist() for block in data["train"])
    else:
        assert Counter(map(tuple, rows)) == wanted()
    if shuffle is None:
        assert flat(rows) == flat(block.tolist() for block in data["train"])
    if format == "olmo":
        table = flat(map(csv_rows, sorted(Path(result.location).glob("train/*.csv.gz"))))
        texts = {"web/a.jsonl": WEB, "books/a.jsonl": BOOKS}
        assert rows == [char_ids([texts[path][int(line) - 1]]) for *_, path, line in table]


def test_the_card_gives_sources_shares_tokenizer_and_rules(data, tmp_path):
    card = Path(export(data, "parquet", tmp_path).location, "README.md").read_text()
    sections = dict(part.split("\n", 1) for part in card.split("\n## ")[1:])
    books, total = 3 * len(char_ids(BOOKS)), data.splits["train"].num_tokens
    share = f"{books / total:.1%}"
    assert f"| books | 60 | {books:,} | {share} | {share} |" in sections["Sources"]
    tokenizer = yaml.safe_load(sections["Tokenizer"])
    assert (tokenizer["tokenizer"], tokenizer["eos"]) == ("chars.json", 2)
    rules, table = sections["Curation"].split("\n\n")
    assert yaml.safe_load(rules) == {"sources.web.where": WHERE, "sources.books.repeat": 3}
    assert f"| web | filtered | 20 | {len(char_ids(WEB[::3])):,} |" in table


def test_the_card_of_a_plain_version_gives_its_sources(narrow, tmp_path):
    card = Path(export(narrow.data, "parquet", tmp_path).location, "README.md").read_text()
    assert f"| web | 120 | {narrow.data.manifest.counts.tokens:,} | 100.0% |" in card
