"""What transformers makes of some conversations under each stock template in TRL's wheel.

It runs in the environment with transformers: python with_transformers.py FOLDER... In each it reads
job.json and base.json, and writes the tokenizer `model` and expected.json.
"""

import json
import re
import sys
from importlib.metadata import distribution
from pathlib import Path

from transformers import AddedToken, PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

from corpusops.tokenizer.chat.pinning import DATE

TEMPLATES = Path(distribution("trl").locate_file("trl/chat_templates"))
CONTROL = r"<[|｜][\w▁]+[|｜]?>|<\w+\|>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]"
PHI3 = ["<|system|>", "<|user|>", "<|assistant|>"]
"""Some templates put these together from the role."""


class Stopped:
    now = staticmethod(lambda: DATE)


def encoded(tokenizer, record, template, **options):
    try:
        found = tokenizer.apply_chat_template(
            record["messages"], record.get("tools"), chat_template=template, **options
        )
    except Exception:
        return None
    return found["input_ids"], found.get("assistant_masks")


def main(folder):
    chat_template_utils.datetime = Stopped
    sources = {path.stem: path.read_text() for path in sorted(TEMPLATES.glob("*.jinja"))}
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "base.json"), bos_token="<s>", eos_token="</s>"
    )
    controls = sorted({*PHI3, *re.findall(CONTROL, "".join(sources.values()))})
    job = json.loads((folder / "job.json").read_text())
    flags = {"special": True, "normalized": False, "rstrip": job["rstrip"]}
    tokenizer.add_tokens([AddedToken(one, **flags) for one in controls], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    tokenizer.save_pretrained(folder / "model")
    chats = job["chats"]
    expected = {}
    for name, source in sources.items():
        if name.endswith("_training") or name not in (job["templates"] or sources):
            continue
        tagged = source if "endgeneration" in source else sources.get(f"{name}_training")
        expected[name] = {
            "file": str(TEMPLATES / f"{name}.jinja"),
            "stock": [encoded(tokenizer, one, source) for one in chats],
            "tagged": [
                tagged and encoded(tokenizer, one, tagged, return_assistant_tokens_mask=True)
                for one in chats
            ],
        }
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    for one in sys.argv[1:]:
        main(Path(one))
