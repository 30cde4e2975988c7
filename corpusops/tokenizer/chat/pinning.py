"""From a recipe to the chat template that every worker of every build uses."""

import datetime
import re
from contextlib import suppress
from typing import Any

import msgspec
from jinja2 import TemplateSyntaxError
from msgspec.structs import replace

from corpusops.errors import DatasetError, RecipeError
from corpusops.formats import paths
from corpusops.formats.version import TokenizerInfo, digest
from corpusops.limits import limited
from corpusops.recipe.model import Recipe, Tokenizer
from corpusops.storage.base import Login
from corpusops.storage.locations import storage_for
from corpusops.store.store import Store
from corpusops.tokenizer.chat.delimiters import Unclear
from corpusops.tokenizer.chat.stored import ChatTemplate
from corpusops.tokenizer.chat.template import Template
from corpusops.tokenizer.files import (
    CHAT_TEMPLATE,
    CONFIG,
    SPECIAL_MAP,
    TokenizerFiles,
    on_hub,
    tokenizer_files,
)
from corpusops.tokenizer.library import load_library
from corpusops.tokenizer.pinning import Resolved, file_of

DATE = datetime.date(2025, 1, 1)
"""Some templates write today's date, which would give each day's build other tokens."""

Sources = dict[str, str]
"""Templates by name: `default`, and sometimes `tool_use`."""

_INLINE = re.compile(r"\{[{%]")


def with_chat_template(store: Store, recipe: Recipe, tokenizer: Resolved) -> Resolved:
    """The tokenizer and its template. Writes nothing, and what is pinned needs no network."""
    spec = recipe.tokenizer
    named = spec.chat_template or ""
    remote = bool(named) and not _INLINE.search(named) and on_hub(named)
    given = _given(named, store.login) if named and not remote else None
    key = digest(["chat", tokenizer.key, tokenizer.info, given or named])[:32]
    content = pinned = _pinned(store, key)
    # A local tokenizer's files are read every time, so that an edit to them counts.
    if content is None or not on_hub(spec.name):
        if remote:
            given = _sources_of(pinned) if pinned else _given(named, store.login)
        content = msgspec.json.encode(_gathered(store, spec, tokenizer, given))
    masked = any(one.chat and one.loss == "assistant" for one in recipe.sources.values())
    label = named if named and not _INLINE.search(named) else spec.name
    stored = msgspec.json.decode(content, type=ChatTemplate)
    limited(f"The chat template of {label}", _check, stored, masked, label)
    info = replace(tokenizer.info, chat_template=file_of(content))
    template = Resolved(info, key, None if content == pinned else content)
    return tokenizer._replace(info=info, template=template)


def _pinned(store: Store, key: str) -> bytes | None:
    pinned = store.find_cached(paths.pin(key), TokenizerInfo)
    with suppress(DatasetError):
        return store.load(pinned.chat_template) if pinned and pinned.chat_template else None
    return None


def _sources_of(content: bytes) -> Sources:
    stored = msgspec.json.decode(content, type=ChatTemplate)
    return {"default": stored.source} | ({"tool_use": stored.tool_use} if stored.tool_use else {})


def _gathered(
    store: Store, spec: Tokenizer, tokenizer: Resolved, given: Sources | None
) -> ChatTemplate:
    info = tokenizer.info
    files = tokenizer_files(spec.name, info.revision, store.login)
    sources = given or _own(files)
    names = files.config(SPECIAL_MAP) | files.config(CONFIG)
    extra = names.get("extra_special_tokens")
    tokens: dict[str, Any] = {}
    # The recipe's `eos` ends plain documents. It stands in here only where the files name none.
    if unnamed := {"bos_token", "eos_token"} - names.keys():
        library = load_library(tokenizer.content or store.load(info.file))
        ids = {"bos_token": info.bos, "eos_token": info.eos}
        tokens = {
            name: library.id_to_token(at) for name in unnamed if (at := ids[name]) is not None
        }
    for name, token in (names | (extra if isinstance(extra, dict) else {})).items():
        token = token.get("content") if isinstance(token, dict) else token
        if name.endswith("_token") and isinstance(token, str):
            tokens[name] = token
    return ChatTemplate(
        sources["default"], dict(sorted(tokens.items())), DATE, sources.get("tool_use")
    )


def _given(named: str, login: Login) -> Sources:
    """What `tokenizer.chat_template` names: a template, its file, or another tokenizer."""
    if _INLINE.search(named):
        return {"default": named}
    content = None
    if not on_hub(named) and (storage := storage_for(named, login)).stat(named):
        content = storage.read(named)
    if content is None and named.endswith((".jinja", ".json")):
        raise RecipeError(
            f"There is no {named}. `chat_template` takes a template's file or its text, or another "
            "tokenizer's folder or Hub name. Local paths are relative to the recipe."
        )
    if content is None:
        return _own(tokenizer_files(named, None, login))
    name = CONFIG if named.endswith(".json") else CHAT_TEMPLATE
    return _own(TokenizerFiles(named, None, b"", {name: content}))


def _own(files: TokenizerFiles) -> Sources:
    """chat_template.jinja wins over the configuration, as in transformers."""
    found = files.config(CONFIG).get("chat_template")
    if content := files.beside.get(CHAT_TEMPLATE):
        try:
            found = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise RecipeError(f"The chat template of {files.name} is not UTF-8 text.") from None
    if isinstance(found, list):
        found = {one.get("name"): one.get("template") for one in found if isinstance(one, dict)}
    listed = found if isinstance(found, dict) else {"default": found}
    sources = {name: one for name, one in listed.items() if one and isinstance(one, str)}
    if "default" not in sources:
        raise RecipeError(
            f"{files.name} has no chat template, and a source holds chat. Use an instruct model's "
            "tokenizer, or name a template, as in tokenizer: {name: ..., chat_template: chat.jinja}"
        )
    return sources


def _check(stored: ChatTemplate, masked: bool, label: str) -> None:
    for source in filter(None, (stored.source, stored.tool_use)):
        try:
            Template(source, stored, masked)
        except TemplateSyntaxError as error:
            raise RecipeError(
                f"The chat template of {label} has an error in line {error.lineno}: {error.message}"
            ) from error
        except Unclear as error:
            raise RecipeError(
                f"The assistant's turns cannot be found in the chat template of {label}: {error}. "
                "Set `tokenizer.chat_template` to a template that puts {% generation %} and "
                "{% endgeneration %} around the assistant's words and its end of turn, or give "
                "each chat source `loss: all`."
            ) from error
