"""Small real files for tests: shards, tokenizers and recipes."""

import bz2
import gzip
import json
import lzma
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyzstd
import yaml

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
"""Reference files from other projects. Tests that use them skip where they are absent."""

GPT2 = "openai-community/gpt2"
UNKNOWN, PAD, EOS = 0, 1, 2
ALPHABET = [chr(code) for code in range(128)] + list("éü€語\u2028\x85\ufffd😀")
WORDS = ["the", "river", "keeps", "a", "slow", "light", "under", "paper", "café", "語", "\n"]

COMPRESSORS = {
    ".zst": lambda data: pyzstd.compress(data, {pyzstd.CParameter.checksumFlag: 1}),
    ".gz": lambda data: gzip.compress(data, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}


def write_shard(path, content):
    """Write records, text or bytes, compressed as the name says."""
    if isinstance(content, list):
        content = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in content)
    data = content.encode() if isinstance(content, str) else content
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(COMPRESSORS.get(path.suffix.lower(), bytes)(data))
    return path


def make_records(count, seed=0, words=40):
    rng = random.Random(seed)
    texts = (" ".join(rng.choices(WORDS, k=rng.randint(1, words))) for _ in range(count))
    return [{"id": f"{seed}-{at}", "text": f"{seed}.{at} {text}"} for at, text in enumerate(texts)]


def write_tokenizer(path, alphabet=ALPHABET):
    """A tokenizer of one id for each character, so that tests know the ids with no library."""
    specials = ["<unk>", "<pad>", "</s>"]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    vocab = {token: at for at, token in enumerate([*specials, *alphabet])}
    content = {
        "version": "1.0",
        "added_tokens": [
            {"id": vocab[token], "content": token, "special": True, **flags} for token in specials
        ],
        "decoder": {"type": "Fuse"},
        "model": {"type": "BPE", "unk_token": "<unk>", "vocab": vocab, "merges": []},
    }
    Path(path).write_text(json.dumps(content))
    return Path(path)


def char_ids(texts):
    """What `write_tokenizer`'s default makes of these documents."""
    ids = {character: at + 3 for at, character in enumerate(ALPHABET)}
    return [one for text in texts for one in [*(ids.get(c, UNKNOWN) for c in text), EOS]]


def write_recipe(folder, file="recipe.yaml", **settings):
    """A recipe that reads `folder`/in into `folder`/out, unless `settings` say otherwise."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if "tokenizer" not in settings and not (folder / "chars.json").exists():
        write_tokenizer(folder / "chars.json")
    recipe = {
        "name": "test",
        "output": "out",
        "sources": {"web": {"files": "in"}},
        "tokenizer": "chars.json",
        "blocks": {"size": 64},
    }
    (folder / file).write_text(yaml.safe_dump(recipe | settings, sort_keys=False))
    return folder / file


def tokens_of(data, split="train"):
    """Every block of a split, end to end."""
    blocks = data[split]
    return np.concatenate([np.empty(0, int), *(blocks[at] for at in range(len(blocks)))]).tolist()


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "corpusops", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def doc_code(page, language="python"):
    """The code blocks of one language in a page of docs/, in order."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def edit_recipe(path, **settings):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings, sort_keys=False))
    return path


def stored(folder):
    """Each file under a folder, with what would show that it was written again."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): (p.stat().st_ino, p.stat().st_mtime_ns) for p in files}
