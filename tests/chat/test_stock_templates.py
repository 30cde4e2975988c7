"""Every stock template in TRL's wheel, against transformers' ids and a reference mask.

The reference is transformers' `assistant_masks`, under the template's own generation tags or
under the tagged twin that TRL trains with. A twin sometimes writes other text, such as reasoning
that the stock template drops. So every mask is also checked against the words that were said.
"""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import corpusops
from benchmarks.harness import peer_python
from corpusops.errors import RecipeError
from corpusops.tokenizer.library import load_library
from tests.chat.chats import (
    assistant,
    call,
    chat_recipe,
    ids_and_masks,
    records,
    result,
    system,
    user,
)
from tests.helpers import ROOT
from tests.tokenizer.kinds import tokenizer_json

pytestmark = pytest.mark.ci

CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "Its name"}}}
TOOLS = [
    {"type": "function", "function": {"name": "sky", "description": "Looks", "parameters": CITY}}
]
CALLS = [call("sky", {"city": f"Said{at}"}, at) for at in (7, 8)]
PLAIN = records(
    [user("Heard1?"), assistant("Said1.")],
    [
        user(" Heard1 cafe\u0301 "),
        assistant("\nSaid1 語 "),
        user("Heard2"),
        assistant("Heard Said2"),
    ],
    [user("Heard1"), assistant("Said1"), user("Heard1"), assistant("Said2"), user("Heard3")],
    [user("Heard1"), assistant("<think>\nSaid1\n</think>\n\nSaid2")] * 2,
    [user("Heard1"), assistant("Said2", reasoning_content="Said1")] * 2,
)
CHATS = [
    *PLAIN,
    *records(
        [system("Heard0"), user("Heard1"), assistant("Said1"), user("Heard2"), assistant("Said2")],
        [
            user("Heard1"),
            assistant("Said1"),
            assistant("Said2"),
            user("Heard2"),
            assistant("Said3"),
        ],
        [system("Heard0"), assistant("Said0"), user("Heard1"), assistant("Said1")],
        [user("Heard1"), assistant("Said1"), system("Heard0"), user("Heard2"), assistant("Said2")],
    ),
    *(
        {"messages": [user("Heard1"), *turns], "tools": TOOLS}
        for turns in (
            [assistant("", tool_calls=CALLS[:1]), result("sky", '"Heard2"', 7), assistant("Said1")],
            [assistant("", tool_calls=CALLS[:1])],
            [
                assistant("Said1", tool_calls=CALLS),
                *(result("sky", f"Heard{at}", at) for at in (7, 8)),
                *(assistant("Said2"), user("Heard2"), assistant("Said3")),
            ],
        )
    ),
]
MUST_WORK = ["llama3", "llama3_1", "llama3_2", "qwen2_5", "qwen3", "gemma", "gemma3", "smollm2"]
MUST_WORK += ["mistral", "mistral_7b_v0_3", "mistral_nemo"]
ON_OTHER_KINDS = ["llama3_1", "gemma3", "mistral_7b_v0_3", "phi3_5", "smollm3"]
WITH_TOOLS = ["llama3_1", "qwen2_5", "qwen3", "mistral_7b_v0_3", "mistral_nemo", "gptoss", "gemma4"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """By kind of tokenizer. In the last, as in Phi-3, a control token swallows spaces."""
    jobs = {
        "qwen": None,
        "mistral": ON_OTHER_KINDS,
        "gpt2": ON_OTHER_KINDS,
        "llama2": ["phi3", "phi3_5", "phi4_mini"],
    }
    folders = {kind: tmp_path_factory.mktemp(kind) for kind in jobs}
    for kind, templates in jobs.items():
        job = {"chats": CHATS, "templates": templates, "rstrip": kind == "llama2"}
        (folders[kind] / "job.json").write_text(json.dumps(job))
        (folders[kind] / "base.json").write_bytes(tokenizer_json(kind))
    in_peer(Path(__file__).with_name("with_transformers.py"), *folders.values())
    return folders


@pytest.fixture
def folder(folders):
    return folders["qwen"]


def in_peer(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"}
    subprocess.run([peer_python("transformers"), *arguments], env=environment, check=True)


def recipe_for(folder, name, expected):
    tokenizer = {"name": "model", "chat_template": expected["file"]}
    return chat_recipe(folder, CHATS, tokenizer=tokenizer, max_rejected=1, output=f"out/{name}")


def check(folder, name, expected, counts, allowed=frozenset()):
    """Returns the conversations that were kept. The masks may differ on `allowed` tokens."""
    output = folder / "out" / name
    library = load_library((folder / "model" / "tokenizer.json").read_bytes())
    kept = [line - 1 for line in corpusops.load(output).documents("train")["line"]]
    for at, (ids, mask) in zip(kept, ids_and_masks(output), strict=True):
        sides = [[one for one, m in zip(ids, mask, strict=True) if m == side] for side in (0, 1)]
        given, taught = map(library.decode, sides)
        assert not re.search(r"Said\d", given), (name, at, given)
        assert not re.search(r"Heard\d", taught), (name, at, taught)
        assert taught.rstrip().endswith(">"), (name, at, taught)
        if expected["stock"][at] is None:
            # DeepSeek's templates take a call's arguments only as text, which we make of them.
            assert name.startswith("deepseek"), (name, at)
            assert "tools" in CHATS[at], (name, at)
            continue
        assert ids == expected["stock"][at][0], (name, at)
        counts["ids"] += 1
        if (tagged := expected["tagged"][at]) and tagged[0] == ids:
            differing = [one for one, a, b in zip(ids, mask, tagged[1], strict=True) if a != b]
            assert {library.decode([one]) for one in differing} <= allowed, (name, at, taught)
            counts["masks"] += 1
    return kept


def test_each_stock_template_is_right_or_refused(folder):
    templates = json.loads((folder / "expected.json").read_text())
    kept, refused, counts = {}, [], Counter()
    for name, expected in templates.items():
        try:
            corpusops.build(recipe_for(folder, name, expected), 1)
        except RecipeError as error:
            assert "turns cannot be found in the chat template" in str(error)
            refused.append(name)
        else:
            # TRL trains on the newline after an end of turn in every twin but this one.
            allowed = {"\n"} if name == "tinyllama" else set()
            kept[name] = check(folder, name, expected, counts, allowed)
    print(f"{len(kept)} right and {len(refused)} refused of {len(templates)}; compared {counts}")
    assert (len(kept), len(refused)) == (104, 14)
    # GLM writes no end of turn, and the others render only content that is a list of parts.
    assert all(re.match("glm|idefics|llava_next|smolvlm$", name) for name in refused)
    assert set(MUST_WORK) <= set(kept)
    library = load_library((folder / "model" / "tokenizer.json").read_bytes())
    for name, own in kept.items():
        for at, stock in enumerate(templates[name]["stock"][: len(PLAIN) + 1]):
            # Kept just where transformers' text has the system turn and the last reasoning too.
            words = set(re.findall(r"(?:Heard|Said)\d", json.dumps(CHATS[at])))
            whole = stock and all(word in library.decode(stock[0]) for word in words)
            assert not stock or (at in own) == whole, (name, at)
    assert all(len(CHATS) - 3 in kept[name] for name in WITH_TOOLS)
    assert counts["masks"] > 800


@pytest.mark.parametrize("kind", ["gpt2", "mistral", "llama2"])
def test_the_masks_are_right_on_other_kinds_of_tokenizer(folders, kind):
    folder, counts = folders[kind], Counter()
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        corpusops.build(recipe_for(folder, name, expected), 1)
        # transformers trains on a header that has swallowed the answer's leading space.
        check(folder, name, expected, counts, {"<|assistant|>"} if kind == "llama2" else set())
    assert counts["masks"] >= 20


def test_a_build_beside_transformers_gives_the_same(folder):
    """There tokenizers is 0.2x, and gigatoken does the encoding."""
    templates = json.loads((folder / "expected.json").read_text())
    for name in ("llama3_1", "qwen3", "mistral_7b_v0_3"):
        in_peer("-m", "corpusops", "build", recipe_for(folder, f"{name}-beside", templates[name]))
        assert len(check(folder, f"{name}-beside", templates[name], Counter())) > len(PLAIN)
