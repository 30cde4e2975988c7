"""Conversations, tokenizers with a chat template, and a look at what a build made of them."""

import json

import corpusops
from corpusops.tokenizer.library import load_library
from tests.helpers import ALPHABET, write_recipe, write_shard, write_tokenizer

CHATML = r"""
{%- if tools %}<|im_start|>system{{ '\n' ~ tools | tojson }}<|im_end|>{{ '\n' }}{% endif %}
{%- for m in messages %}
    {{- '<|im_start|>' ~ m.role ~ '\n' ~ m.content }}
    {%- for call in m.tool_calls %}
        {{- '<call>' ~ call.function.name ~ call.function.arguments | tojson }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""
CONTROLS = ("<|im_start|>", "<|im_end|>")


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def system(content):
    return {"role": "system", "content": content}


def call(name, arguments, number=0):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def result(name, content, number=0):
    return {"role": "tool", "name": name, "tool_call_id": f"call{number:05}", "content": content}


def records(*conversations):
    return [{"messages": one} for one in conversations]


def write_chat_tokenizer(folder, template=CHATML, special=CONTROLS, plain=(), **config):
    """One id for each character, and for each of the `special` and `plain` added tokens."""
    folder.mkdir(parents=True, exist_ok=True)
    content = json.loads(write_tokenizer(folder / "tokenizer.json").read_text())
    content["added_tokens"] += [
        content["added_tokens"][0] | {"id": at, "content": token, "special": token in special}
        for at, token in enumerate([*special, *plain], len(ALPHABET) + 3)
    ]
    (folder / "tokenizer.json").write_text(json.dumps(content))
    config = {"eos_token": "</s>", "chat_template": template} | config
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def chat_recipe(folder, content, source=None, name="chat.jsonl", **settings):
    """A recipe with a block for each conversation, on the tokenizer in `folder`/model."""
    if not (folder / "model").exists():
        write_chat_tokenizer(folder / "model")
    write_shard(folder / "in" / name, content)
    defaults = {
        "sources": {"chats": {"files": "in"} | (source or {"messages": "messages"})},
        "tokenizer": "model",
        "blocks": {"size": 4096, "mode": "eos"},
    }
    return write_recipe(folder, **defaults | settings)


def build(folder, content, source=None, **settings):
    """Each conversation's text, with « and » around the tokens that carry loss."""
    corpusops.build(chat_recipe(folder, content, source, **settings), 1)
    library = load_library((folder / "model" / "tokenizer.json").read_bytes())
    return [marked(library, *one) for one in ids_and_masks(folder / "out")]


def ids_and_masks(output):
    """From the Loader, for a dataset that has a block for each conversation."""
    blocks = corpusops.load(output)["train"]
    batch = next(iter(corpusops.Loader(blocks, len(blocks), shuffle=False, epochs=1)))
    lengths = [len(blocks[at]) for at in range(len(blocks))]
    return [
        (ids[:length].tolist(), (labels[:length] != -100).astype(int).tolist())
        for ids, labels, length in zip(batch["input_ids"], batch["labels"], lengths, strict=True)
    ]


def marked(library, ids, mask):
    """A token of several characters that ends in `|>` is shown in ⟨⟩, to tell it from text."""
    text, inside = "", 0
    for number, loss in zip(ids, mask, strict=True):
        token = library.id_to_token(number)
        text += "«" if loss > inside else "»" if loss < inside else ""
        text += f"⟨{token[2:-2]}⟩" if token.endswith("|>") else token
        inside = loss
    return text + "»" * inside


def turn(role, words):
    """One turn of CHATML, as `build` shows it."""
    body = f"{words}⟨im_end⟩\n"
    return f"⟨im_start⟩{role}\n" + (f"«{body}»" if role == "assistant" else body)
