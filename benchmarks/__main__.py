"""Run benchmarks, and print their rows as Markdown tables."""

import argparse
import json
import pkgutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks.harness import HERE, Bench, Row


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules([str(HERE / "suites")])]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("corpus", type=Path, help="shards, as from benchmarks/make_corpus.py")
    parser.add_argument("suites", nargs="*", help=f"{', '.join(names)}; default: all but hosts")
    parser.add_argument(
        "--tokenizer", type=Path, help="a folder with tokenizer.json; default GPT-2"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--documents", type=int, default=Bench.documents, help="for hosts")
    parser.add_argument("--save", type=Path, help="also keep the rows in this JSON file")
    args = parser.parse_args()
    wanted = ["tokenizer*.json", "config.json"]
    tokenizer = args.tokenizer or snapshot_download("openai-community/gpt2", allow_patterns=wanted)

    for name in args.suites or [one for one in names if one != "hosts"]:
        # A process of its own, since a child's peak memory starts from its parent's.
        with tempfile.TemporaryDirectory() as work, ProcessPoolExecutor(1) as pool:
            bench = Bench(
                args.corpus.resolve(),
                Path(tokenizer).resolve(),
                Path(work),
                args.repeats,
                args.documents,
            )
            rows = pool.submit(run_suite, name, bench).result()
        if args.save:
            saved = json.loads(args.save.read_text()) if args.save.exists() else {}
            args.save.write_text(json.dumps(saved | {name: [row._asdict() for row in rows]}))


def run_suite(name: str, bench: Bench) -> list[Row]:
    suite = import_module(f"benchmarks.suites.{name}")
    print(f"\n### {suite.__doc__.splitlines()[0].rstrip('.')}\n")
    print("| Measure | Result | Target | From |\n|---|---|---|---|", flush=True)
    rows = []
    for row in suite.run(bench):
        print(markdown(row), flush=True)
        rows.append(row)
    return rows


def markdown(row: Row) -> str:
    target = ""
    if row.target:
        sign, bound = row.target
        met = row.value >= bound if sign == ">=" else row.value <= bound
        target = f"{'≥' if sign == '>=' else '≤'} {bound:,}{'' if met else ', **missed**'}"
    value = f"{row.value:,.0f}" if abs(row.value) >= 100 else f"{row.value:.3g}"
    return f"| {row.measure} | {value} {row.unit} | {target} | {row.detail} |"


if __name__ == "__main__":
    main()
