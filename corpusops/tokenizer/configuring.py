"""Writing into a tokenizer.json what the files beside it add or change, as transformers does.

A tokenizer that they leave as it is keeps its bytes, and so its checkpoints and versions.
"""

from collections.abc import Iterator
from typing import Any

from corpusops.errors import RecipeError
from corpusops.tokenizer.files import ADDED, CONFIG, MODEL_CONFIG, SPECIAL_MAP, TokenizerFiles
from corpusops.tokenizer.sections import (
    Sections,
    added_tokens,
    section,
    sections,
    steps,
    vocabulary,
    with_sections,
)

Json = dict[str, Any]

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
"""In the order in which transformers gives them ids."""
_LISTS = ("additional_special_tokens", "extra_special_tokens")
_GENERIC = ("", "PreTrainedTokenizerFast", "PreTrainedTokenizer", "TokenizersBackend")
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def configured(files: TokenizerFiles) -> bytes:
    """Raises ValueError for a file that is malformed."""
    config = files.config(CONFIG)
    if not (config or files.beside.get(SPECIAL_MAP) or files.beside.get(ADDED)):
        return files.main
    if config.get("fix_mistral_regex"):
        raise _refusal(files, "fix_mistral_regex: true")
    parts = sections(files.main)
    try:
        wanted = {
            "added_tokens": _added_tokens(files, config, parts),
            "normalizer": _normalizer(files, config, parts),
            "pre_tokenizer": _pre_tokenizer(files, config, parts),
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"it or its {CONFIG} is malformed ({error!r})") from error
    changed = {name: value for name, value in wanted.items() if value is not None}
    return with_sections(parts, **changed) if changed else files.main


def _added_tokens(files: TokenizerFiles, config: Json, parts: Sections) -> list[Json] | None:
    own = {token["content"]: token for token in added_tokens(parts)}
    if "added_tokens_decoder" in config:
        named = list(_named_tokens(config))
        listed = {int(at): _token(one) for at, one in config["added_tokens_decoder"].items()}
    else:
        named = list(_named_tokens(config | files.config(SPECIAL_MAP)))
        special = {token["content"] for token in named}
        listed = {
            at: _token({"content": content, "special": content in special})
            for content, at in files.config(ADDED).items()
            if content not in own
        }
    tokens = dict(own)
    for at, token in sorted(listed.items()):
        tokens[token["content"]] = own.get(token["content"], {}) | {"id": at} | token
    for token in named:
        tokens.setdefault(token["content"], token)
    if tokens == own:
        return None
    ids = vocabulary(parts) | {content: token["id"] for content, token in own.items()}
    free = max(ids.values(), default=-1) + 1
    for content, token in tokens.items():
        given = ids.get(content, free)
        free += given == free
        if token.setdefault("id", given) != given:
            raise _refusal(files, f"the id {token['id']} for {content!r}, which would get {given}")
    return sorted(tokens.values(), key=lambda token: token["id"])


def _named_tokens(config: Json) -> Iterator[Json]:
    """The special tokens that are given by their role, such as `eos_token`."""
    keys = [f"{role}_token" for role in _ROLES] + [key for key in config if key.endswith("_token")]
    # Old releases of transformers saved the user's Hub token among them.
    values = [config.get(key) for key in keys if key != "use_auth_token"]
    for listed in filter(None, map(config.get, _LISTS)):
        values += listed.values() if isinstance(listed, dict) else listed
    for value in values:
        if value and isinstance(value, str | dict):
            yield _token(
                (value if isinstance(value, dict) else {"content": value}) | {"special": True}
            )


def _token(given: Json) -> Json:
    defaults = dict.fromkeys(_FLAGS, False) | {"normalized": not given.get("special")}
    return {"content": given["content"]} | {key: given.get(key, defaults[key]) for key in _FLAGS}


def _normalizer(files: TokenizerFiles, config: Json, parts: Sections) -> Json | None:
    own = section(parts, "normalizer")
    if own.get("type") == "BertNormalizer":
        wanted = own | {name: config[key] for key, name in _BERT_SETTINGS.items() if key in config}
        # No `strip_accents` means as `lowercase`.
        effects = [
            one | {"strip_accents": one["lowercase"]} if one.get("strip_accents") is None else one
            for one in (own, wanted)
        ]
        return None if effects[0] == effects[1] else wanted
    lowers = any(step["type"] == "Lowercase" or step.get("lowercase") for step in steps(own))
    if config.get("do_lower_case") and not lowers:
        raise _refusal(files, "do_lower_case: true")
    return None


def _pre_tokenizer(files: TokenizerFiles, config: Json, parts: Sections) -> Json | None:
    own, wanted = section(parts, "pre_tokenizer"), config.get("add_prefix_space")
    both = [*steps(section(parts, "normalizer")), *steps(own)]
    adds = [found for step in both if (found := _adds_space(step)) is not None]
    if not isinstance(wanted, bool) or not adds or any(adds) == wanted:
        return None
    kind = config.get("tokenizer_class") or files.config(MODEL_CONFIG).get("model_type") or ""
    # For the generic class, transformers 4 applies the setting and 5 does not.
    if own.get("type") == "ByteLevel" and kind not in _GENERIC:
        return own | {"add_prefix_space": wanted}
    if own.get("type") == "Metaspace" and kind.startswith("Llama") and adds == [True]:
        return {key: own[key] for key in own if key != "add_prefix_space"} | {
            "prepend_scheme": "never"
        }
    raise _refusal(files, f"add_prefix_space: {str(wanted).lower()}")


def _adds_space(step: Json) -> bool | None:
    """None for a step that has nothing to do with a space before the text."""
    if step["type"] == "Metaspace":
        return step.get("prepend_scheme") != "never" and step.get("add_prefix_space") is not False
    return True if step["type"] == "Prepend" else step.get("add_prefix_space")


def _refusal(files: TokenizerFiles, setting: str) -> RecipeError:
    return RecipeError(
        f"The configuration of {files.name} has {setting}. Its tokenizer.json disagrees, and "
        "corpusops cannot tell which ids your trainer expects. Load the tokenizer as you do for "
        "training, run tokenizer.backend_tokenizer.save('mine.json'), and set `tokenizer` to "
        "that file."
    )
