"""Tokenizer folders whose configuration changes the ids, for corpusops and transformers to read."""

import json

from tests.helpers import write_shard
from tests.tokenizer.kinds import BYTE_LEVEL, FLAGS, tokenizer_json

TEXT = "Hello <t> a<u>the <tool> <new> Café 語"
_GPT2 = {"tokenizer_class": "GPT2Tokenizer", "eos_token": "</s>", "bos_token": "<s>"}
_GPT2["unk_token"] = "</s>"
_BERT = {"tokenizer_class": "BertTokenizer", "eos_token": "[SEP]"}


def _listed(**tokens):
    listed = {at[1:]: {**FLAGS, "special": False, **token} for at, token in tokens.items()}
    own = {"3256": "<s>", "3257": "</s>", "3258": "<tool>"}
    saved = {at: {**FLAGS, "content": one, "special": "s>" in one} for at, one in own.items()}
    return _GPT2 | {"added_tokens_decoder": saved | listed}


def _bert():
    words = [
        "[UNK]",
        "[SEP]",
        "[PAD]",
        "[CLS]",
        "[MASK]",
        "hello",
        "Hello",
        "cafe",
        "Café",
        "café",
        "Cafe",
    ]
    normalizer = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    model |= {"max_input_chars_per_word": 100, "vocab": {word: at for at, word in enumerate(words)}}
    return tokenizer_json(
        added_tokens=[
            {"id": at, "content": words[at], "special": True, **FLAGS} for at in range(5)
        ],
        normalizer=normalizer | {"strip_accents": None, "lowercase": False},
        pre_tokenizer={"type": "BertPreTokenizer"},
        decoder=None,
        model=model,
    )


def _prefixed():
    return tokenizer_json(pre_tokenizer=BYTE_LEVEL | {"add_prefix_space": True})


CASES = {
    "added token": (tokenizer_json, _listed(_3259={"content": "<t>"}), {}),
    "added word of the vocabulary": (tokenizer_json, _listed(_258={"content": "he"}), {}),
    "changed flags": (tokenizer_json, _listed(_3258={"content": "<tool>", "lstrip": True}), {}),
    "added_tokens.json": (tokenizer_json, _GPT2, {"added_tokens.json": {"<u>": 3260, "<t>": 3259}}),
    "named tokens": (
        tokenizer_json,
        _GPT2 | {"additional_special_tokens": ["<u>"], "pad_token": "<new>"},
        {},
    ),
    "special_tokens_map.json": (
        tokenizer_json,
        _GPT2,
        {"special_tokens_map.json": {"pad_token": "<t>"}},
    ),
    "prefix space": (tokenizer_json, _GPT2 | {"add_prefix_space": True}, {}),
    "no prefix space": (_prefixed, _GPT2 | {"add_prefix_space": False}, {}),
    "no leading ▁": (
        lambda: tokenizer_json("mistral"),
        _GPT2 | {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False},
        {},
    ),
    "lower case": (_bert, _BERT | {"do_lower_case": True}, {}),
    "no accents": (_bert, _BERT | {"do_lower_case": False, "strip_accents": True}, {}),
}


def write_folder(folder, make, config, others):
    write_shard(folder / "tokenizer.json", make())
    for name, content in {"tokenizer_config.json": config, **others}.items():
        write_shard(folder / name, json.dumps(content))
    return folder
