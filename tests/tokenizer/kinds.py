"""A tokenizer of each kind that gigatoken takes, made from GPT-2's first merges."""

import json
from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download

from tests.helpers import GPT2

FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
_LETTERS = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_ENDINGS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LLAMA3 = rf"{_ENDINGS}|{_LETTERS}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
_O200K = (
    rf"{_LETTERS}{_UPPER}*{_LOWER}+{_ENDINGS}?|{_LETTERS}{_UPPER}+{_LOWER}*{_ENDINGS}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
)
_SPACE = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}


def _split(pattern):
    split = {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": "Isolated",
        "invert": False,
    }
    return {"type": "Sequence", "pretokenizers": [split, BYTE_LEVEL | {"use_regex": False}]}


def _normalizers(*steps):
    return {"type": "Sequence", "normalizers": steps}


def _metaspace(scheme):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}


BYTE_KINDS = {
    "gpt2": {"pre_tokenizer": BYTE_LEVEL},
    "prefixed": {"pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True}},
    "llama3": {"pre_tokenizer": _split(_LLAMA3)},
    "qwen": {"pre_tokenizer": _split(_LLAMA3.replace("{1,3}", "")), "normalizer": {"type": "NFC"}},
    "o200k": {"pre_tokenizer": _split(_O200K)},
}
PIECE_KINDS = {
    "llama2": {"normalizer": _normalizers({"type": "Prepend", "prepend": "▁"}, _SPACE)},
    "mistral": {"pre_tokenizer": _metaspace("first")},
    "converted": {
        "normalizer": _normalizers(
            _SPACE, _SPACE | {"pattern": {"Regex": r"\A▁"}, "content": "▁▁"}
        ),
        "pre_tokenizer": _metaspace("always"),
    },
}
KINDS = [*BYTE_KINDS, *PIECE_KINDS]


@cache
def _gpt2():
    model = json.loads(Path(hf_hub_download(GPT2, "tokenizer.json")).read_text())["model"]
    pairs = [one.split(" ") if isinstance(one, str) else one for one in model["merges"]]
    return sorted(model["vocab"], key=model["vocab"].get)[:256], pairs


def tokenizer_json(kind="gpt2", merges=3000, special=("<s>", "</s>"), **sections):
    """Its added tokens are `special`, and then `<tool>`, which is not special."""
    letters, pairs = _gpt2()
    pairs = pairs[:merges]
    if kind in PIECE_KINDS:
        pairs = [[side.replace("Ġ", "▁") for side in pair] for pair in pairs]
        pairs = [pair for pair in pairs if "".join(pair).replace("▁", "").isascii()]
        letters = [f"<0x{byte:02X}>" for byte in range(256)] + [*map(chr, range(33, 127)), "▁", "é"]
    tokens = [*letters, *map("".join, pairs)]
    added = [
        {"id": at, "content": content, "special": content in special, **FLAGS}
        for at, content in enumerate([*special, "<tool>"], len(tokens))
    ]
    vocab = {token: at for at, token in enumerate(tokens)}
    model = {"type": "BPE", "vocab": vocab, "merges": pairs, "byte_fallback": kind in PIECE_KINDS}
    decoder = BYTE_LEVEL if kind in BYTE_KINDS else {"type": "Fuse"}
    content = {"version": "1.0", "added_tokens": added, "decoder": decoder, "model": model}
    return json.dumps(content | (BYTE_KINDS | PIECE_KINDS)[kind] | sections).encode()
