"""`corpusops vocab`, and the character corpus that is built with it."""

import json
from collections import Counter

import numpy as np
import pytest

import corpusops
from corpusops.errors import InputError
from corpusops.recipe.loading import load_recipe
from corpusops.tokenizer.vocab import write_vocabulary
from tests.helpers import doc_code, run_cli, tokens_of, write_recipe, write_shard
from tests.inputs.building import build_capped, line, parquet


def count(recipe, watch=lambda *_: None):
    return write_vocabulary(load_recipe(recipe), str(recipe.parent / "new.json"), None, watch)


def test_characters_get_ids_by_frequency_after_unknown_pad_and_eos(tmp_path):
    texts = ["ccc😀😀 \0", "</s>é\n", "cba"]
    shards = {"a.jsonl.gz": line(texts[0]) + b"{\n", "b.parquet": parquet({"text": texts[1:]})}
    size = sum(write_shard(tmp_path / "in" / one, shards[one]).stat().st_size for one in shards)
    recipe, seen = write_recipe(tmp_path, tokenizer="new.json", max_rejected=1), []
    result = count(recipe, lambda *progress: seen.append(progress))
    ranked = sorted(Counter("".join(texts)).items(), key=lambda pair: (-pair[1], pair[0]))
    assert list(result.characters.items()) == ranked
    assert (result.documents, result.rejected) == (3, 1)
    assert seen == sorted(seen) and seen[0] <= seen[-1] <= (size, size)

    write_shard(tmp_path / "in" / "c.jsonl", line("zz"))
    corpusops.build(recipe, 1)
    data = corpusops.load(recipe)
    ids = {character: at + 3 for at, (character, _) in enumerate(ranked)}
    expected = [[*(ids.get(one, 0) for one in text), 2] for text in [*texts, "zz"]]
    assert tokens_of(data) == [one for document in expected for one in document]
    assert data.manifest.tokenizer.pad == 1


def test_the_turns_of_a_chat_are_counted(tmp_path):
    write_shard(tmp_path / "in" / "a.jsonl", [{"turns": [{"role": "user", "content": "ué"}]}])
    result = count(write_recipe(tmp_path, sources={"chats": {"files": "in", "messages": "turns"}}))
    assert (result.documents, result.characters) == (1, Counter("userué"))


def test_sources_with_no_text_write_no_file(tmp_path):
    write_shard(tmp_path / "in" / "a.jsonl", line("") + b"{\n")
    with pytest.raises(InputError, match=r"no text to count\. Rejected as not valid JSON: 1"):
        count(write_recipe(tmp_path))
    assert not (tmp_path / "new.json").exists()


@pytest.mark.parametrize("size", [5000, pytest.param(100_000_000, marks=pytest.mark.ci)])
def test_the_docs_build_a_text8_style_corpus(tmp_path, size):
    letters = np.frombuffer(b"     eeetaoinshrdlucmfwypvbgkqjxz", np.uint8)
    codes = np.resize(np.random.default_rng(0).choice(letters, 100_003), size)
    parts = {"train": codes, "valid": codes[:300], "test": codes[300:700]}
    for split, part in parts.items():
        write_shard(tmp_path / f"{split}.txt", part.tobytes())
    (recipe,) = [code for code in doc_code("reference/inputs.md", "yaml") if "text8" in code]
    (tmp_path / "text8.yaml").write_text(recipe)

    done = run_cli("vocab", "text8.yaml", "-o", "chars.json", "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (report["vocab_size"], next(iter(report["characters"]))) == (30, " ")
    assert sum(report["characters"].values()) == size + 700
    # The cap is on addresses. tokenizers reserves 2.4 GB of them, and Arrow one more.
    done = build_capped(tmp_path / "text8.yaml", gigabytes=4.5)
    assert done.returncode == 0, done.stderr
    data = corpusops.load(tmp_path / "text8.yaml")
    code_of = np.array([0, 0, 0, *map(ord, report["characters"])], np.uint8)
    for split, part in parts.items():
        assert data.splits[split].num_tokens == len(part)
        blocks, length = data[split], data.manifest.settings.block_size
        for at in (0, len(blocks) // 2, len(blocks) - 1):
            assert np.array_equal(code_of[blocks[at]], part[at * length :][:length])
