"""What a daily `since` recipe stores, when every day's version is kept."""

import datetime
import json
import random
from collections.abc import Iterator

import corpusops
from benchmarks.builds import write_recipe
from benchmarks.harness import Bench, Row

DAYS, DOCUMENTS, WORDS = 300, 1000, 100
FIRST_DAY = datetime.date(2025, 1, 1)


def run(bench: Bench) -> Iterator[Row]:
    rng, words = random.Random(0), ["the", "river", "keeps", "a", "slow", "light", "under", "paper"]
    source = {"files": str(bench.work / "in/{date}.jsonl"), "since": str(FIRST_DAY)}
    recipe = write_recipe(bench, [], sources={"web": source})
    (bench.work / "in").mkdir()
    for day in (FIRST_DAY + datetime.timedelta(number) for number in range(DAYS)):
        texts = (" ".join(rng.choices(words, k=WORDS)) for _ in range(DOCUMENTS))
        lines = (json.dumps({"text": text}) + "\n" for text in texts)
        (bench.work / f"in/{day}.jsonl").write_text("".join(lines))
        corpusops.build(recipe, workers=1, date=day)
    stored, tokens = (
        sum(file.stat().st_size for file in (bench.work / folder).rglob("*") if file.is_file())
        for folder in ("out", "out/data/tokens")
    )
    detail = f"{stored / 1e6:,.0f} MB for {tokens / 1e6:,.0f} MB of tokens"
    yield Row(
        f"the output after {DAYS} days", stored / tokens, "times its tokens", detail, ("<=", 4)
    )
