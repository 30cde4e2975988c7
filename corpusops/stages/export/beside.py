"""The files beside the parts that say how they were made: the tokenizer and the recipe."""

import json
from collections.abc import Set
from contextlib import suppress

import msgspec

from corpusops.errors import DatasetError
from corpusops.formats.version import TokenizerInfo
from corpusops.reader.dataset import Dataset
from corpusops.store.portable import portable_recipe
from corpusops.store.store import Store
from corpusops.tokenizer.chat.stored import ChatTemplate
from corpusops.tokenizer.sections import added_tokens, sections, vocabulary

TOKENIZER, _RECIPE = "tokenizer", "recipe.yaml"


def write_tokenizer(store: Store, data: Dataset, stored: Set[str]) -> None:
    """As `AutoTokenizer.from_pretrained` loads it."""
    tokenizer = data.manifest.tokenizer
    main, config = f"{TOKENIZER}/tokenizer.json", f"{TOKENIZER}/tokenizer_config.json"
    if main not in stored or config not in stored:
        store.write_bytes(main, content := data.store.load(tokenizer.file))
        settings = {"tokenizer_class": "PreTrainedTokenizerFast"} | _roles(tokenizer, content)
        if file := tokenizer.chat_template:
            template = msgspec.json.decode(data.store.load(file), type=ChatTemplate)
            settings |= template.tokens | {"chat_template": template.source}
        store.write_bytes(config, json.dumps(settings, indent=2).encode())


def write_recipe(store: Store, data: Dataset, stored: Set[str]) -> None:
    """A version that has lost its recipe is exported without it."""
    if _RECIPE not in stored:
        with suppress(DatasetError):
            store.write_bytes(_RECIPE, portable_recipe(data.store, data.manifest).encode())


def _roles(tokenizer: TokenizerInfo, content: bytes) -> dict[str, str]:
    parts = sections(content)
    tokens = {at: token for token, at in vocabulary(parts).items()}
    tokens |= {one["id"]: one["content"] for one in added_tokens(parts)}
    ids = {"bos_token": tokenizer.bos, "eos_token": tokenizer.eos, "pad_token": tokenizer.pad}
    return {role: tokens[at] for role, at in ids.items() if at is not None}
