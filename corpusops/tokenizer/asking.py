"""Stopping a first build to ask, where either answer would be wrong for somebody in silence."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from corpusops.errors import DatasetError, RecipeError, counted
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source
from corpusops.store.catalog import read_manifest, version_named
from corpusops.store.store import Store
from corpusops.tokenizer.pinning import Resolved
from corpusops.tokenizer.sections import added_tokens, sections
from corpusops.tokenizer.special import END_OF_TEXT, END_OF_TURN

_TEXT_ENDS = (*END_OF_TEXT, "<EOS_TOKEN>", "<｜end▁of▁sentence｜>")
_TURN_ENDS = (
    *END_OF_TURN,
    *("<|end|>", "<|return|>", "<|eot|>", "<|EOT|>", "<|end_of_turn|>", "<|endofturn|>", "<turn|>"),
    *("<|END_OF_TURN_TOKEN|>", "<|assistant_end|>", "<|role_end|>", "<|user|>"),
)


def check_spelled(
    name: str, source: Source, texts: Sequence[str], tokenizer: Resolved, store: Store
) -> None:
    """Raise if most of a source's first `texts` spell special tokens, to no stated purpose."""
    if source.special_tokens or not texts:
        return
    added = _added(tokenizer, store)
    special = [one["content"] for one in added if one.get("special") and one["content"].strip()]
    if not special:
        return
    spelling = re.compile("|".join(map(re.escape, special)))
    found = [match[0] for match in map(spelling.search, texts) if match]
    if 2 * len(found) > len(texts):
        raise RecipeError(
            f"Source {name} spells a special token in {len(found)} of its first "
            f"{counted(len(texts), 'record')}, such as {Counter(found).most_common()[0][0]}. "
            "Say what that means, in the source:\n"
            "  special_tokens: parse   # each becomes its id, as in rendered chat\n"
            "  special_tokens: text    # each is ordinary text"
        )


def check_end_of_text(recipe: Recipe, tokenizer: Resolved, store: Store) -> None:
    """Raise if plain documents would come to end with the end of a turn, unasked."""
    plain = [not (one.chat or one.special_tokens == "parse") for one in recipe.sources.values()]
    if recipe.tokenizer.eos is not UNSET or not any(plain):
        return
    if not tokenizer.first and (all(plain) or not _has_only_turns(store)):
        return
    ids = {one["content"]: one["id"] for one in _added(tokenizer, store)}
    turn = next((one for one in _TURN_ENDS if one in ids and ids[one] == tokenizer.info.eos), None)
    text = next((one for one in _TEXT_ENDS if one in ids), None)
    if turn and text:
        raise RecipeError(
            f"The EOS of {tokenizer.info.name} is {turn}, which ends a turn of a chat. It also has "
            f"{text}, which usually ends a document. Choose the one that ends plain documents:\n"
            f'  tokenizer: {{name: ..., eos: "{text}"}}   # as in pretraining\n'
            f'  tokenizer: {{name: ..., eos: "{turn}"}}'
        )


def _has_only_turns(store: Store) -> bool:
    """Whether the output's pin dates from before it had any plain text."""
    try:
        sources = read_manifest(store, version_named(store, None)).sources
    except DatasetError:
        return False
    return all({"messages", "prompt", "special_tokens"} & set(one.reading) for one in sources)


def _added(tokenizer: Resolved, store: Store) -> list[dict[str, Any]]:
    return added_tokens(sections(tokenizer.content or store.load(tokenizer.info.file)))
