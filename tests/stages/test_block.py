"""The block stage, through real builds and the reader."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusops
from tests.helpers import EOS, UNKNOWN, char_ids, write_tokenizer
from tests.reader.corpora import MODES, build, check_tiling, texts_of


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    lengths=st.lists(st.sampled_from([0, 0, 1, 2, 3, 7, 8, 25]), min_size=4, max_size=25),
    size=st.integers(1, 12),
    specials=st.sampled_from([(None, None), (None, EOS), (UNKNOWN, EOS)]),
    segment_bytes=st.sampled_from([60, 200]),
    index_documents=st.sampled_from([1, 6, 100]),
)
def test_each_token_is_in_exactly_one_block(
    tmp_path_factory, mode, lengths, size, specials, segment_bytes, index_documents
):
    folder, texts, (bos, eos) = tmp_path_factory.mktemp("block"), texts_of(lengths), specials
    names = {None: None, UNKNOWN: "<unk>", EOS: "</s>"}
    path = str(write_tokenizer(folder / "chars.json"))
    layout = {"segment_bytes": segment_bytes, "index_documents": index_documents}
    tokenizer = {"name": path, "bos": names[bos], "eos": names[eos]}
    data = build(folder, texts, mode, size, tokenizer=tokenizer, **layout)
    documents = [
        [one for one in [bos, *char_ids([text])[:-1], eos] if one is not None] for text in texts
    ]
    check_tiling(data, "train", documents)
    batch = data.read_documents("train", np.arange(len(texts)))
    assert batch.tokens.tolist() == [token for document in documents for token in document]
    assert batch.provenance.line.tolist() == list(range(1, len(texts) + 1))


def test_mode_none_has_one_short_block_however_many_index_shards(tmp_path):
    data = build(tmp_path, texts_of([4] * 9), segment_bytes=1 + 28, index_documents=1)
    assert len(data.splits["train"].shard_lengths) > 5
    assert data["train"].sizes.tolist() == [8] * 5 + [5]


def test_another_mode_or_size_tokenizes_nothing_again(tmp_path):
    texts = texts_of([3, 12, 3])
    build(tmp_path, texts)
    recipe = tmp_path / "recipe.yaml"
    for old, new, sizes in [
        ("mode: none", "mode: best_fit", [8, 8, 5]),
        ("size: 8", "size: 17", [17, 4]),
    ]:
        recipe.write_text(recipe.read_text().replace(old, new))
        assert corpusops.build(recipe, workers=1).segments_built == 0
        assert corpusops.load(recipe)["train"].sizes.tolist() == sizes
