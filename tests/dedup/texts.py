"""Texts with a known similarity, and what words and shingles are, written the plain way."""

import random
import re
import sysconfig
import textwrap
from collections import Counter
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import corpusops
from tests.helpers import ALPHABET, GPT2, write_recipe, write_shard, write_tokenizer

# But for the rare ones that some tokenizers cannot spell, which keep a text out of near dedup.
KANA = sorted(set(map(chr, [*range(0x3042, 0x3094), *range(0x30A2, 0x30F4)])) - set("ぅぉゎゑヮヰ"))
KANJI = list(
    "日一国会人年大十二本中長出三同時政事自行社見月分議後前民生連五発間対上部東者党地合市業内相方四"
    "定今回新場金員九入選立開手米力学問高代明実円関決子動京全目表戦経通外最言氏現理調体化田当八六約"
)
TOKENIZERS = {
    "characters": "chars.json",
    "byte-level": GPT2,
    "WordPiece": {"name": "google-bert/bert-base-multilingual-cased", "eos": "[SEP]", "bos": None},
    "SentencePiece": "FacebookAI/xlm-roberta-base",
}
STDLIB = Path(sysconfig.get_path("stdlib"))

_JAPANESE = "\u3040-\u30ff\u4e00-\u9fff"


def words(text):
    return re.findall(f"[{_JAPANESE}]|[^\\W_{_JAPANESE}]+", text.casefold())


def shingles(text):
    own = words(text)
    return set(zip(*(own[at:] for at in range(5)), strict=False))


def jaccard(one, other):
    return len(one & other) / len(one | other) if one or other else 0


@cache
def _vocabulary(language):
    if language == "Japanese":
        return KANA + KANJI
    text = " ".join(topics.values()) if language == "English" else (STDLIB / "ast.py").read_text()
    return sorted(set(re.findall("[A-Za-z0-9]+", text)))


def pieces(rng, language, count):
    """So many words, each with what follows it."""
    gaps = {
        "English": [" "] * 9 + [", ", ". ", "'", "-"],
        "code": ["_", ".", "(", "):\n    ", " = ", ", ", "[", "] + "],
        "Japanese": [""] * 12 + ["、", "。"],
    }[language]
    drawn = rng.choices(_vocabulary(language), k=count), rng.choices(gaps, k=count)
    return list(map(str.__add__, *drawn))


def prose(seed, count):
    return "".join(pieces(random.Random(seed), "English", count))


def pair(rng, language, count, similarity):
    """Two texts that differ in their last words, as close to a similarity as they can be."""
    changed = round((count - 4) * (1 - similarity) / (1 + similarity))
    first = pieces(rng, language, count)
    return "".join(first), "".join(first[: count - changed] + pieces(rng, language, changed))


def _wrapped(text):
    return re.sub(f"(.{{25,}}?)( |(?<=[{_JAPANESE}]))", "\\1\n", text)


DRESSES = {
    "as it is": lambda text: text,
    "in capitals": str.upper,
    "wrapped": _wrapped,
    "quoted": lambda text: textwrap.indent(_wrapped(text), "> "),
    "without punctuation": lambda text: re.sub(r"[\W_]", " ", text),
    "embedded": lambda text: f"{prose(text, 150)}\nQ: {text}\n{prose(text[1:], 150)}",
}


def write_texts(path, texts):
    write_shard(path, [{"id": f"{path.stem}-{at}", "text": one} for at, one in enumerate(texts)])


def recipe_over(folder, texts, tokenizer="characters", **settings):
    write_texts(folder / "in/a.jsonl", texts)
    write_tokenizer(folder / "chars.json", [*ALPHABET, *KANA, *KANJI, "、", "。"])
    return write_recipe(folder, tokenizer=TOKENIZERS[tokenizer], **settings)


def verdicts(recipe, workers=1):
    """Build, and give the table `documents`."""
    corpusops.build(recipe, workers)
    return corpusops.load(recipe).sql("select * from documents")


def twins(table):
    """Each dropped document's kept twin, by row, having checked the counts that they carry."""
    rows = {place: at for at, place in enumerate(zip(table.source, table.shard, table.line))}  # noqa: B905
    dropped = table[table.dropped.isin(["duplicate", "near_duplicate"])]
    places = zip(dropped.match_source, dropped.match_shard, dropped.match_line, strict=True)
    found = dict(zip(dropped.index, map(rows.get, places), strict=True))
    assert table.dropped[list(found.values())].isna().all()
    assert (dropped.copies == 0).all()
    assert table.duplicates[table.duplicates > 0].to_dict() == Counter(found.values())
    return found
