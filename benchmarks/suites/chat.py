"""Building chat, beside `datasets.map` with `apply_chat_template` and masks."""

import json
import random
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pyzstd
from huggingface_hub import snapshot_download

import corpusops
from benchmarks.harness import HERE, Bench, Row, medians, peer_python, timed

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT_BYTES = 24 * 10**6


def run(bench: Bench) -> Iterator[Row]:
    model = Path(snapshot_download(MODEL, allow_patterns=["tokenizer*.json", "config.json"]))
    conversations = write_chats(bench, bench.work / "chats")
    yield from compare(bench, model, "smollm2", "SmolLM2", conversations)
    label = "Qwen 2.5's template on the corpus's tokenizer"
    yield from compare(bench, with_chatml(bench), "qwen2_5", label, conversations)


def with_chatml(bench: Bench) -> Path:
    folder = bench.work / "chatml"
    folder.mkdir()
    shutil.copyfile(bench.tokenizer / "tokenizer.json", folder / "tokenizer.json")
    config = {"eos_token": "<|im_end|>", "extra_special_tokens": ["<|im_start|>"]}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def write_chats(bench: Bench, folder: Path, most: int = TEXT_BYTES) -> int:
    """The corpus, cut into one to three pairs of a short question and a longer answer."""
    rng = random.Random(0)
    shards = sorted(bench.corpus.rglob("*.jsonl.zst"))
    lines = []
    for shard in shards:
        with pyzstd.open(shard, "rt", encoding="utf-8") as file:
            text = "".join(json.loads(line)["text"] for line in file)
        text, at = text[: most // len(shards)].replace("<|", "< |"), 0
        while at < len(text) - 6000:
            messages = []
            for role, longest in [("user", 400), ("assistant", 1600)] * rng.randint(1, 3):
                size = rng.randint(20, longest)
                messages.append({"role": role, "content": text[at : at + size].strip() or "Yes"})
                at += size
            lines.append(json.dumps({"messages": messages}) + "\n")
    folder.mkdir()
    for number in range(8):
        (folder / f"{number}.jsonl").write_text("".join(lines[number::8]))
    return len(lines)


def compare(bench: Bench, model: Path, name: str, label: str, conversations: int) -> Iterator[Row]:
    """We get the stock template. transformers needs TRL's twin of it, which has generation tags."""
    peer = peer_python("transformers")
    [templates] = peer.parents[1].glob("lib/*/site-packages/trl/chat_templates")
    chats, output, recipe = bench.work / "chats", bench.work / "out", bench.work / "chat.yaml"
    settings = {
        "name": "chat",
        "output": str(output),
        "sources": {"chats": {"files": str(chats), "messages": "messages"}},
        "tokenizer": {"name": str(model), "chat_template": str(templates / f"{name}.jinja")},
        "blocks": {"size": 8192},
    }
    recipe.write_text(json.dumps(settings))
    counts = set()

    def ours(python: str | Path) -> float:
        shutil.rmtree(output, ignore_errors=True)
        command = [python, "-m", "corpusops", "build", recipe, "--workers", 2]
        seconds = timed(*command, env={"PYTHONPATH": str(HERE.parent)}).seconds
        split = corpusops.load(output).manifest.splits["train"]
        counts.add((split.num_tokens, split.loss_tokens))
        return seconds

    def theirs() -> float:
        shutil.rmtree(output, ignore_errors=True)
        arguments = chats, model, templates / f"{name}_training.jinja", output
        script = HERE / "peers" / "datasets_chat.py"
        done = timed(peer, script, *arguments, env={"TOKENIZERS_PARALLELISM": "false"})
        counts.add(tuple(map(int, done.stdout.split())))
        return done.seconds

    seconds = medians(
        bench.repeats, ours=lambda: ours(sys.executable), beside=lambda: ours(peer), theirs=theirs
    )
    if len(counts) != 1:
        raise RuntimeError(f"The tokens, and those that carry loss, differ: {sorted(counts)}")
    for key, where, target in (("ours", "", (">=", 5)), ("beside", ", on tokenizers 0.2x", None)):
        detail = (
            f"{seconds['theirs']:.1f} s against {seconds[key]:.1f} s for {conversations:,} chats"
        )
        yield Row(label + where, seconds["theirs"] / seconds[key], "times", detail, target)
