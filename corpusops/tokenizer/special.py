"""Deciding BOS, EOS and pad from the recipe and the tokenizer's own files."""

import json
from typing import Any

from msgspec import UNSET, UnsetType

from corpusops.errors import RecipeError
from corpusops.recipe.model import Tokenizer
from corpusops.tokenizer.library import Library, Unencodable, load_library, one_thread

END_OF_TEXT = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "<|eos|>")
END_OF_TURN = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>")
_PAD_NAMES = ("<pad>", "[PAD]", "<|pad|>")


def special_ids(
    spec: Tokenizer, tokenizer: Library, configs: list[dict[str, Any]]
) -> tuple[int | None, int | None, int | None]:
    """BOS, EOS and pad. `configs` are the JSON files beside the tokenizer, best first."""
    specials = [one.content for one in tokenizer.added.values() if one.special]
    added = {one.content: at for at, one in tokenizer.added.items()}
    before, after = _added_around(tokenizer)

    def named(role: str, token: str | None) -> int | None:
        found = None if token is None else tokenizer.token_to_id(token)
        if token is not None and found is None:
            raise RecipeError(
                f"tokenizer.{role} is {token!r}, which is not in the vocabulary of {spec.name}. "
                f"Its special tokens are: {_listed(specials or list(added))}."
            )
        return found

    def only(role: str, candidates: list[int]) -> int:
        if len(candidates) == 1:
            return candidates[0]
        tokens = [str(tokenizer.id_to_token(one)) for one in candidates] or specials or list(added)
        raise RecipeError(
            f"The files of {spec.name} leave its {role.upper()} unclear. "
            f"Candidates: {_listed(tokens)}. Choose one, or null for none, as in "
            f"tokenizer: {{name: ..., {role}: {repr(tokens[0]) if tokens else 'null'}}}"
        )

    if isinstance(spec.bos, UnsetType):
        bos = only("bos", before) if before else None
        _check_bos(spec, tokenizer, configs, bos)
    else:
        bos = named("bos", spec.bos)
    if spec.eos is UNSET:
        by_name = [added[name] for name in END_OF_TEXT + END_OF_TURN if name in added]
        eos: int | None = only("eos", _configured("eos", tokenizer, configs) or after or by_name)
    else:
        eos = named("eos", spec.eos)
    pads = _configured("pad", tokenizer, configs)
    pads += [added[name] for name in _PAD_NAMES if name in added]
    return bos, eos, named("pad", spec.pad) if spec.pad else next(iter(pads), eos)


def marked_special(content: bytes, ids: set[int | None]) -> bytes:
    """`content`, with the added tokens among `ids` marked special if they were not.

    Only special tokens can be read as ordinary text, so any other would turn into a second EOS
    wherever a document spells it. Whitespace is left alone: it is meant to stand in texts.
    """
    unmarked = {
        one.content
        for at, one in load_library(content).added.items()
        if at in ids and not one.special and one.content.strip()
    }
    if not unmarked:
        return content
    settings = json.loads(content)
    for token in settings["added_tokens"]:
        token["special"] = token["content"] in unmarked or token["special"]
    return json.dumps(settings, ensure_ascii=False).encode()


def _check_bos(
    spec: Tokenizer, tokenizer: Library, configs: list[dict[str, Any]], bos: int | None
) -> None:
    """transformers 4 follows `add_bos_token`, and transformers 5 follows the tokenizer.json."""
    wanted = configs[0].get("add_bos_token")
    if not isinstance(wanted, bool) or wanted == (bos is not None):
        return
    named = _configured("bos", tokenizer, configs) if bos is None else [bos]
    token = f'"{tokenizer.id_to_token(named[0])}"' if named else "its BOS"
    raise RecipeError(
        f"The tokenizer_config.json of {spec.name} has add_bos_token: {str(wanted).lower()}, and "
        "its tokenizer.json disagrees. transformers 4 follows the first, and transformers 5 the "
        f"second. Set `bos` to {token}, or to null for none, as in "
        "tokenizer: {name: ..., bos: null}"
    )


def _added_around(tokenizer: Library) -> tuple[list[int], list[int]]:
    """The ids that the tokenizer's own post-processor puts before and after a text."""
    try:
        with one_thread():
            added = tokenizer.encode([""], framed=True)[0].tolist()
            whole = tokenizer.encode(["a"], framed=True)[0].tolist() if added else []
    except Unencodable as error:
        raise ValueError(error) from error
    cut = next((at for at, one in enumerate(added) if whole[at] != one), len(added))
    return added[:cut], added[cut:]


def _configured(role: str, tokenizer: Library, configs: list[dict[str, Any]]) -> list[int]:
    for config in configs:
        token = config.get(f"{role}_token")
        token = token.get("content") if isinstance(token, dict) else token
        ids = (
            tokenizer.token_to_id(token)
            if isinstance(token, str)
            else config.get(f"{role}_token_id")
        )
        known = [
            one
            for one in (ids if isinstance(ids, list) else [ids])
            if type(one) is int and 0 <= one < 2**32 and tokenizer.id_to_token(one) is not None
        ]
        if known:
            return known
    return []


def _listed(tokens: list[str]) -> str:
    return ", ".join(tokens[:20]) + (", ..." if len(tokens) > 20 else "") or "none"
