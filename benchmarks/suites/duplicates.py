"""Dedup, decontamination and search, from a built corpus to the new version."""

import os
import shutil
import sys
from collections.abc import Iterator

from benchmarks.builds import build, cold_build, write_recipe
from benchmarks.evaluations import NO_DECON, datatrove_on_sample, decon, guarding, made_up_set
from benchmarks.harness import CORPUSOPS, HERE, Bench, Row, medians, peer_python, timed

PHRASE = "the quick brown fox"


def run(bench: Bench) -> Iterator[Row]:
    out, built = bench.work / "out", bench.work / "built"
    few, many = made_up_set(bench, 1000), made_up_set(bench, 200_000)
    cold_build(bench, bench.corpus)
    out.rename(built)

    def curated(**rules: object) -> float:
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(built, out, copy_function=os.link)
        return build(write_recipe(bench, bench.corpus, curate=rules)).seconds

    # A machine compiles the loops once, and that is not timed.
    curated(dedup="near", **guarding(few))
    python = "import corpusops, sys; corpusops.load(sys.argv[1]).find(sys.argv[2])"
    seconds = medians(
        bench.repeats,
        cold=lambda: cold_build(bench, bench.corpus).seconds,
        find=lambda: timed(*CORPUSOPS, "find", out, PHRASE).seconds,
        python=lambda: timed(sys.executable, "-c", python, out, PHRASE).seconds,
        exact=lambda: curated(dedup="exact"),
        near=lambda: curated(dedup="near"),
        few=lambda: curated(**guarding(few)),
        many=lambda: curated(**guarding(many)),
    )

    def against(label: str, ours: str, theirs: float, target: float, detail: str = "") -> Row:
        detail = f"{detail or f'{theirs:.1f} s, in one run,'} against {seconds[ours]:.2f} s"
        return Row(label, theirs / seconds[ours], "times as fast", detail, (">=", target))

    yield Row("exact dedup", seconds["exact"], "s")
    theirs, detail = datatrove_on_sample(bench, "signatures", bench.corpus, 10**7)
    yield against("near dedup, against datatrove's signatures alone", "near", theirs, 120, detail)
    rensa = timed(peer_python("curation"), HERE / "peers/rensa_signatures.py", bench.corpus)
    yield against("near dedup, against rensa's signatures alone", "near", rensa.seconds, 5)
    label = "decontamination of 1,000 items, against decon"
    if detected := decon(bench, bench.corpus, few):
        yield against(label, "few", detected[0], 15)
    else:
        yield Row(label, float("nan"), "", NO_DECON)
    detail = f"{seconds['many']:.2f} s against {seconds['few']:.2f} s"
    ratio = seconds["many"] / seconds["few"]
    yield Row("200,000 items, against 1,000", ratio, "times the time", detail, ("<=", 2))
    for name, label in (("find", "`corpusops find`"), ("python", "`find` from Python")):
        detail = f"{seconds[name]:.2f} s of {seconds['cold']:.2f} s"
        share = 100 * seconds[name] / seconds["cold"]
        yield Row(label, share, "% of a cold build", detail, ("<=", 33.3))
