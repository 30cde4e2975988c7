"""Small datasets that give the pages something of everything to show."""

import json
import random

from tests.helpers import write_shard
from tests.report.pages import HOSTILE, HOSTILE_NAME

JAPANESE = "吾輩は猫である。名前はまだ無い。どこで生れたかとんと見当がつかぬ。"
LONG_NAME = "common_crawl_2026_snapshot_" + "deduplicated_english_" * 3 + "sample"


def prose(seed, words=60):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("abcdefghij", k=5)) for _ in range(words))


def write_curated(folder):
    """The settings of a recipe that drops documents for every reason but `too_long`."""

    def record(name, text, score=0.9):
        return {"id": name, "text": text, "score": score, "url": f"{HOSTILE}/{name}"}

    web = [record(f"good-{at}", prose(at)) for at in range(40)]
    web += [record(f"poor-{at}", f"{HOSTILE} poor {prose(100 + at, 9)}", 0.1) for at in range(8)]
    web += [
        record("unscored", "no score at all", None),
        record("leak", f"{prose(199, 80)} Quiz: {prose(200)}"),
    ]
    again = [record(f"copy-{at}", prose(0)) for at in range(3)] + [record("copy-3", prose(1))]
    again += [record("near", prose(2).replace(prose(2).split()[50], "zebra"))]
    write_shard(folder / "web/a.jsonl", web)
    write_shard(folder / "web" / f"b {HOSTILE_NAME}", again)
    write_shard(folder / "books/a.jsonl", [{"text": prose(300 + at)} for at in range(6)])
    write_shard(folder / "quiz.jsonl", [{"text": prose(seed)} for seed in (201, 200, 202)])
    write_shard(folder / "takedowns.txt", "good-39\nabsent\n")
    return {
        "sources": {
            "web": {"files": str(folder / "web"), "columns": ["url"], "where": "score > 0.5"},
            LONG_NAME: {"files": str(folder / "books"), "split": "train"},
        },
        "splits": {"train": 4, "validation": 1},
        "segment_bytes": 4096,
        "curate": {
            "exclude": {"files": str(folder / "takedowns.txt")},
            "decontaminate": {"quiz": {"files": str(folder / "quiz.jsonl")}},
            "dedup": "near",
            "mix": {"tokens": 12_000, "shares": {"web": 60, LONG_NAME: 40}},
        },
    }


def write_byte_tokenizer(path, fallback=False):
    """A token for each byte, as a byte-level vocabulary or SentencePiece's fallback has them."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*visible, *range(256, 512 - len(visible))]
    tokens = [f"<0x{byte:02X}>" for byte in range(256)] if fallback else map(chr, letters)
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    steps = [{"type": "ByteFallback"}, {"type": "Fuse"}]
    vocab = {token: at for at, token in enumerate([*tokens, "</s>"])}
    content = {
        "version": "1.0",
        "added_tokens": [{"id": 256, "content": "</s>", "special": True, **flags}],
        "pre_tokenizer": None if fallback else level,
        "decoder": {"type": "Sequence", "decoders": steps} if fallback else level,
        "model": {"type": "BPE", "vocab": vocab, "merges": [], "byte_fallback": fallback},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return str(path)
