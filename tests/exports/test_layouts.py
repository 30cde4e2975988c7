"""What the files hold, read by the plain readers of `corpora`."""

import ast
import json
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusops
from corpusops.reader.shuffle import key_of, shuffled
from corpusops.reader.splits import Splits
from corpusops.stages.export import gathering, rows
from corpusops.stages.export.datatrove import metric
from corpusops.stages.export.parts import cuts
from tests.exports.corpora import FORMATS, contents, csv_rows, export, flat, parts_of
from tests.helpers import char_ids, write_recipe, write_shard, write_tokenizer
from tests.reader.corpora import MODES, build


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that a part takes several look-ups and batches, which are read in both ways."""
    monkeypatch.setattr(rows, "LOOK_UPS", 13)
    monkeypatch.setattr(rows, "SCATTERED", 11)
    monkeypatch.setattr(rows, "BATCH_TOKENS", 100)
    monkeypatch.setattr(rows, "READ_TOKENS", 40)
    monkeypatch.setattr(rows, "MOST_READS", 3)
    monkeypatch.setattr(rows, "WINDOW_BYTES", 150)
    monkeypatch.setattr(gathering, "_STEP", 3)


@pytest.mark.parametrize("format", FORMATS)
def test_parts_hold_every_row_in_order_within_the_size(corpus, format, tmp_path):
    result = export(corpus.data, format, tmp_path, file_bytes=1500)
    for split in corpus.documents:
        parts = parts_of(result, split, corpus.data.dtype)
        assert flat(parts) == corpus.rows(format, split)
        assert all(len(flat(part)) * corpus.data.dtype.itemsize <= 1500 for part in parts)
        counts = result.splits[split]
        assert (counts.parts, counts.rows) == (len(parts), len(flat(parts)))
        assert counts.tokens == corpus.data.splits[split].num_tokens
    assert result.splits["train"].parts > 2
    assert result.empty_splits == ["test"]
    assert not Path(result.location, "test").exists()


@pytest.mark.parametrize("format", FORMATS)
def test_a_shuffle_is_one_order_of_the_whole_split_whatever_the_file_size(narrow, format, tmp_path):
    def order(**options):
        return flat(parts_of(export(narrow.data, format, tmp_path, **options), "train"))

    source, mixed = narrow.rows(format, "train"), order(shuffle=0, file_bytes=1000)
    assert sorted(mixed) == sorted(source)
    assert mixed == order(shuffle=0) != order(shuffle=1)
    places = [source.index(row) for row in mixed]
    assert abs(np.corrcoef(places, range(len(places)))[0, 1]) < 0.3


@pytest.mark.parametrize("shuffle", [None, 3])
def test_documents_of_no_tokens_make_no_empty_file_and_only_megatron_lists_them(tmp_path, shuffle):
    texts = ["", "", "abcdefgh", "", "", "ij", "", "klmnopqr", "", ""]
    write_tokenizer(tmp_path / "chars.json")
    data = build(tmp_path, texts, tokenizer={"name": "chars.json", "eos": None})
    for format in FORMATS[:3]:
        wanted = [char_ids([text])[:-1] for text in texts if text or format == "megatron"]
        found = flat(
            parts_of(export(data, format, tmp_path, file_bytes=4, shuffle=shuffle), "train")
        )
        assert sorted(found) == sorted(wanted) if shuffle else found == wanted


@pytest.mark.parametrize("mode", MODES[1:])
def test_parquet_holds_the_blocks_of_any_mode_and_its_card_counts_them(tmp_path, mode):
    data = build(tmp_path, ["abc", "", "d" * 20, "ef", "", "", "ghijk", "l"] * 3, mode)
    result = export(data, "parquet", tmp_path, file_bytes=80)
    blocks = [block.tolist() for block in data["train"]]
    assert flat(parts_of(result, "train")) == blocks
    assert result.splits["train"].tokens == len(flat(blocks))
    card = Path(result.location, "README.md").read_text()
    assert Splits.from_yaml(card)["train"].num_examples == len(blocks)


@pytest.mark.parametrize("shuffle", [None, 5])
def test_the_olmo_table_says_where_each_document_came_from(narrow, tmp_path, shuffle):
    result = export(narrow.data, "olmo", tmp_path, file_bytes=1500, shuffle=shuffle)
    table = flat(map(csv_rows, sorted(Path(result.location).glob("train/*.csv.gz"))))
    lines = narrow.data.documents("train")["line"]
    by_line = dict(zip(lines, narrow.documents["train"], strict=True))
    for (_, _, name, path, line), ids in zip(table, flat(parts_of(result, "train")), strict=True):
        assert (name, path, ids) == (f"d{int(line) - 1}", "web/a.jsonl", by_line[int(line)])


def test_ids_and_shard_names_stay_text_in_the_olmo_table(tmp_path):
    cells = {
        'a,"b"': 'a,"b"',
        "one\ntwo\r": r"one\ntwo\r",
        "back\\n": r"back\\n",
        "\x1b[0m\x00\t\u2028\x85\u202e": r"\x1b[0m\x00\t\u2028\x85\u202e",
        "=1+1": "'=1+1",
        " @sum": "' @sum",
        "'quoted": "''quoted",
        "-2": "'-2",
        "語 a=b": "語 a=b",
        None: "",
    }
    write_shard(tmp_path / 'in/a,"b"\n.jsonl', [{"id": one, "text": "x"} for one in cells])
    corpusops.build(recipe := write_recipe(tmp_path), workers=1)
    for shuffle in (None, 1):
        result = export(recipe, "olmo", tmp_path, shuffle=shuffle)
        table = csv_rows(Path(result.location, "train/part-00000.csv.gz"))
        assert [row[2:] for row in sorted(table, key=lambda row: int(row[4]))] == [
            [cell, r'web/a,"b"\n.jsonl', str(line)] for line, cell in enumerate(cells.values(), 1)
        ]


def test_odd_names_stay_text_in_each_configuration(tmp_path):
    name = 'it\'s "$HOME" #1 | a: b'
    write_tokenizer(tmp_path / f"{name}.json")
    data = build(
        tmp_path, list("abcdefghij"), splits={"train": 1, "no": 1}, tokenizer=f"{name}.json"
    )
    megatron, datatrove, olmo, parquet = (export(data, one, tmp_path / name) for one in FORMATS)

    script = megatron.configuration + '\nprintf "%s\\n" "${DATA_ARGS[@]}"'
    arguments = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
    prefix = f"{megatron.location}/train/part-00000"
    assert arguments == ["--seq-length", "8", "--train-data-path", prefix]
    assert "/no/part-00000" in megatron.configuration

    nanotron = yaml.safe_load(datatrove.configuration)
    folders = nanotron["data_stages"][0]["data"]["dataset"]["dataset_folder"]
    assert folders == [f"{datatrove.location}/train"]
    first = contents(folders[0])["part-00000.ds.metadata"].decode().split("\n")[0]
    assert first.split("|") == [nanotron["tokenizer"]["tokenizer_name_or_path"], "2"]

    for result, path in ((olmo, "/no/part-00000.npy"), (parquet, "")):
        nodes = ast.walk(ast.parse(result.configuration))
        assert result.location + path in [n.value for n in nodes if isinstance(n, ast.Constant)]
    card = Path(parquet.location, "README.md").read_text()
    assert list(Splits.from_yaml(card)) == ["train", "no"]


def test_megatrons_parts_are_weighed_by_their_tokens(narrow, tmp_path):
    result = export(narrow.data, "megatron", tmp_path, splits=["train"], file_bytes=1500)
    lines = [line.split() for line in result.configuration.splitlines()[3:-1]]
    sizes = [len(flat(part)) for part in parts_of(result, "train")]
    assert lines == [
        [str(n), f"{result.location}/train/part-{at:05}"] for at, n in enumerate(sizes)
    ]


def test_nanotron_is_told_all_that_it_does_not_read_from_a_bucket(narrow, bucket):
    result = export(narrow.data, "datatrove", bucket.url)
    dataset = yaml.safe_load(result.configuration)["data_stages"][0]["data"]["dataset"]
    tokenizer, folder = narrow.data.manifest.tokenizer, Path(result.location).name
    assert dataset["vocab_size"] == tokenizer.vocab_size
    assert f"{result.location}/tokenizer to {dataset['tokenizer_name']}," in result.configuration
    main, config = (
        bucket.contents()[f"{folder}/tokenizer/tokenizer{end}.json"] for end in ("", "_config")
    )
    assert main == narrow.data.store.load(tokenizer.file)
    assert json.loads(config)["eos_token"] == "</s>"


@pytest.mark.parametrize("remote", [False, True])
def test_a_shuffle_copies_documents_of_very_different_lengths(tmp_path, bucket, remote):
    lengths = np.random.default_rng(0).permutation([*range(1, 70), 255, 256, 257, 1000])
    texts = ["".join(chr(97 + (n + at) % 26) for at in range(n)) for n in lengths]
    data = build(tmp_path, texts, segment_bytes=900)
    place = bucket.put_folder(data.store.root, "data") if remote else data
    found = flat(parts_of(export(place, "megatron", tmp_path / "to", shuffle=5), "train"))
    order = shuffled(key_of("export", 5, "train"), len(texts), np.arange(len(texts)))
    assert found == [char_ids([texts[at]]) for at in order]


def test_counts_take_a_metric_prefix():
    counts = (7, 42, 999, 1500, 999_999, 167_400_000, 15 * 10**12)
    spelled = ["7.00 ", "42.0 ", "999 ", "1.50 k", "1.00 M", "167 M", "15.0 T"]
    assert list(map(metric, counts)) == spelled


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.integers(0, 30)).filter(sum), st.integers(1, 60), st.integers(1, 9))
def test_every_part_has_a_token_and_only_a_long_row_passes_the_limit(lengths, limit, step):
    batches = (np.array(lengths[at : at + step]) for at in range(0, len(lengths), step))
    starts = list(cuts(batches, sum(lengths), limit))
    assert starts == list(cuts([np.array(lengths)], sum(lengths), limit))
    assert all(token == sum(lengths[:row]) for row, token in starts)
    for start, stop in pairwise([0, *(row for row, _ in starts), len(lengths)]):
        assert 0 < sum(lengths[start:stop]) <= max(limit, *lengths[start:stop])


def test_the_last_part_is_no_scrap():
    assert list(cuts([np.ones(201, int)], 201, 100)) == [(67, 67), (134, 134)]
