"""Planted evaluation items: which documents corpusops, datatrove and decon drop."""

import json
import random
import textwrap
from collections import Counter
from collections.abc import Iterator

import corpusops
from benchmarks.builds import build, write_recipe
from benchmarks.evaluations import NO_DECON, datatrove, decon, english_words, guarding, write_items
from benchmarks.harness import Bench, Row

INSTRUCTION = (
    "The following is a question from an exam. Think step by step, show all of your work, and "
    "give the final answer on a line of its own. Question:"
)
LENGTHS, EACH = (8, 11, 20, 45, 120), 40


def run(bench: Bench) -> Iterator[Row]:
    rng, words = random.Random(0), english_words(bench.corpus)

    def prose(count: int) -> str:
        return " ".join(rng.choices(words, k=count)).capitalize() + "."

    questions = [prose(length) for length in LENGTHS for _ in range(EACH)]
    items = [f"{INSTRUCTION} {one}" if at % 2 else one for at, one in enumerate(questions)]
    quarters = [" ".join(one.split()[: len(one.split()) // 4]) for one in questions]
    leaks = {
        "as it is": items,
        "in capitals": [item.upper() for item in items],
        "wrapped and quoted": [textwrap.indent(textwrap.fill(item, 40), "> ") for item in items],
        "inside a long page": [f"{prose(300)}\n{item}\n{prose(300)}" for item in items],
        "without its instruction": [f"{prose(20)} {one}" for one in questions[1::2]],
    }
    clean = {
        "only the shared instruction": [f"{INSTRUCTION} {prose(30)}" for _ in items],
        "a quarter of an item": [f"{prose(30)} {one} {prose(30)}" for one in quarters],
    }
    cases = [(case, text) for case, texts in (leaks | clean).items() for text in texts]
    (corpus := bench.work / "in").mkdir()
    records = (json.dumps({"id": str(at), "text": text}) for at, (_, text) in enumerate(cases))
    (corpus / "planted.jsonl").write_text("\n".join(records))
    file = write_items(bench.work / "items.jsonl", items)

    build(recipe := write_recipe(bench, corpus, splits={"train": 1}, curate=guarding(file)))
    ours = corpusops.load(recipe).sql("select line - 1 as row from documents where copies = 0").row
    kept = map(int, json.loads(datatrove(bench, "leaks", corpus, file).stdout))
    flagged = {"ours": ours, "datatrove": set(range(len(cases))) - set(kept)}
    if detected := decon(bench, corpus, file):
        flagged["decon"] = detected[1]
    counts = {tool: Counter(cases[row][0] for row in rows) for tool, rows in flagged.items()}
    for case, texts in (leaks | clean).items():
        shares = {tool: 100 * own[case] / len(texts) for tool, own in counts.items()}
        share = shares.pop("ours")
        peers = [f"{tool} {value:.0f}%" for tool, value in shares.items()] + [NO_DECON] * (
            not detected
        )
        target = (">=", 99) if case in leaks else ("<=", 0)
        yield Row(case, share, "% dropped", ", ".join(peers), target)
