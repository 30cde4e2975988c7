"""Random rules give the documents and copies that a plain loop over the records gives."""

import math
import random
import shutil
from collections import Counter
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

import corpusops
from corpusops.housekeeping.verify import verify
from corpusops.reader.shuffle import draws, key_of
from tests.curation.building import UNCHECKED, ask, ids_of
from tests.helpers import char_ids, make_records, write_recipe, write_shard

WHERES = {
    None: lambda record, tokens: True,
    "m.score > 2": lambda record, tokens: record.get("m", {}).get("score", 0) > 2,
    "num_tokens >= 30 or lang = 'de'": lambda record, tokens: (
        tokens >= 30 or record["lang"] == "de"
    ),
}
REPEATS = {
    **{times: lambda record, times=times: times for times in (1, 0.5, 2, 2.25)},
    "case when lang = 'de' then 3 else 0.75 end": lambda r: 3 if r["lang"] == "de" else 0.75,
}


def draw(salt, text, turn=0):
    number = (xxh3_64_intdigest(text.encode()) + turn) % 2**64
    return int(draws(key_of(salt), np.array([number], np.uint64))[0])


def random_corpus(rng):
    corpus = {}
    for seed, source in enumerate("ab"):
        corpus[source] = records = make_records(90, rng.randrange(1000) * 2 + seed, words=20)
        for record in records:
            record["lang"] = rng.choice(["en", "de"])
            record |= {"m": {"score": rng.choice([1, 2.5, 4, 7])}} if rng.random() < 0.8 else {}
            record["text"] = rng.choice([record["text"]] * 9 + ["one text that many share"])
    return corpus


def random_rules(rng, corpus):
    sources = {
        name: {"files": name, "where": rng.choice([*WHERES]), "repeat": rng.choice([*REPEATS])}
        for name in corpus
    }
    mix = {"shares": {"a": rng.randint(1, 3), "b": 2}, "max_repeat": 50}
    mix = rng.choice([None, mix, mix | {"tokens": rng.choice([500, 4000, 20_000])}])
    curate = {"exclude": "gone.txt", "mix": mix}
    return {"sources": sources, "curate": curate, "splits": {"train": 3, "validation": 1}}


def naive(corpus, rules, gone):
    """Each id's split, copies and reason."""
    verdicts, tickets = {}, {}
    for name, records in corpus.items():
        source, tickets[name] = rules["sources"][name], []
        for record in records:
            text, tokens = record["text"], len(record["text"]) + 1
            split = "train" if xxh3_64_intdigest(text.encode()) < 0.75 * 2**64 else "validation"
            copies, reason = 1, None
            if record["id"] in gone:
                copies, reason = 0, "excluded"
            elif not WHERES[source["where"]](record, tokens):
                copies, reason = 0, "filtered"
            elif split == "train":
                times = REPEATS[source["repeat"]](record)
                copies = int(times) + (draw("repeat", text) / 2**64 < times % 1)
                tickets[name] += [
                    (draw("mix", text, n), record["id"], tokens) for n in range(copies)
                ]
            verdicts[record["id"]] = [split, copies, reason]
    if mix := rules["curate"]["mix"]:
        shares = {
            name: Fraction(n, sum(mix["shares"].values())) for name, n in mix["shares"].items()
        }
        pools = {name: sum(tokens for *_, tokens in own) for name, own in tickets.items()}
        budget = mix.get("tokens") or math.floor(min(pools[name] / shares[name] for name in pools))
        for name, own in tickets.items():
            wanted, copies = round(budget * shares[name]), Counter()
            for _, id, tokens in sorted(own, key=lambda ticket: ticket[0]) * 51:
                if wanted <= tokens / 2:
                    break
                wanted -= tokens
                copies[id] += 1
            for _, id, _ in own:
                verdicts[id][1] = copies[id]
    return {
        id: (split, copies, reason or (None if copies else "not_sampled"))
        for id, (split, copies, reason) in verdicts.items()
    }


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.ci] * (n > 3)) for n in range(10)]
)
def test_random_rules_give_the_naive_documents_and_copies(tmp_path, seed):
    rng = random.Random(seed)
    corpus = random_corpus(rng)
    for name, records in corpus.items():
        cut = rng.randint(1, 89)
        write_shard(tmp_path / name / "0.jsonl.zst", records[:cut])
        write_shard(tmp_path / name / "1.jsonl", records[cut:])
    texts = {record["id"]: record["text"] for records in corpus.values() for record in records}
    gone = rng.sample(sorted(texts), 12)
    (tmp_path / "gone.txt").write_text("\n".join(gone))
    mode = ["none", "complete", "complete_doc", "eos", "best_fit"][seed % 5]
    shape = {
        "segment_bytes": rng.choice([2500, 10**6]),
        "index_documents": rng.choice([50, 10**6]),
        "blocks": {"size": 128, "mode": mode},
        "checks": UNCHECKED,
    }
    corpusops.build(write_recipe(tmp_path, **shape, **random_rules(rng, corpus)), workers=1)
    rules = random_rules(rng, corpus)
    recipe = write_recipe(tmp_path, **shape, **rules)
    result = corpusops.build(recipe, workers=rng.randint(1, 3))
    assert result.segments_built == 0

    data, expected = corpusops.load(recipe), naive(corpus, rules, gone)
    found = ask(data, "select id, split, copies, dropped from documents")
    assert {id: tuple(rest) for id, *rest in found} == expected
    for split in data:
        ids = ids_of(data, split)
        assert Counter(ids) == +Counter({id: v[1] for id, v in expected.items() if v[0] == split})
        assert all(one != other for one, other in pairwise(ids))
        tokens = data.read_documents(split, range(len(ids))).tokens.tolist()
        assert tokens == char_ids([texts[id] for id in ids])
        assert sorted(np.concatenate([[], *data[split]])) == sorted(tokens)
    dropped = data.manifest.curation.total.dropped
    reasons = Counter(reason for *_, reason in expected.values() if reason)
    assert {reason: one.documents for reason, one in dropped.items()} == reasons
    assert verify(data.store, data.version).ok

    shutil.rmtree(tmp_path / "out")
    assert corpusops.build(recipe, workers=rng.randint(1, 3)).version == result.version
