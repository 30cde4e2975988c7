"""Fetching a tokenizer.json and the files beside it, from a disk, a bucket or the Hub."""

import json
import os
from typing import Any, NamedTuple

from corpusops.errors import RecipeError, TransientError
from corpusops.storage.base import Login
from corpusops.storage.concurrency import each
from corpusops.storage.locations import is_url, join, storage_for
from corpusops.tokenizer.converting import hub_advice, refuse_other_formats

MAIN = "tokenizer.json"
CONFIG, SPECIAL_MAP, MODEL_CONFIG = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "config.json",
)
CONFIGS = (CONFIG, SPECIAL_MAP, MODEL_CONFIG)
"""Best first."""
ADDED, CHAT_TEMPLATE = "added_tokens.json", "chat_template.jinja"
_BESIDE = (*CONFIGS, ADDED, CHAT_TEMPLATE)


class TokenizerFiles(NamedTuple):
    name: str
    """As the recipe has it."""
    revision: str | None
    """The Hub's commit."""
    main: bytes
    beside: dict[str, bytes | None]
    """By name. A tokenizer file of another name than `MAIN` has none: they could be anyone's."""

    def config(self, name: str) -> dict[str, Any]:
        """One of the JSON files, which is empty if it is not there."""
        try:
            return dict(json.loads(self.beside.get(name) or "{}"))
        except (ValueError, TypeError) as error:
            raise RecipeError(f"The {name} of {self.name} cannot be read: {error}") from error

    @property
    def configs(self) -> list[dict[str, Any]]:
        return list(map(self.config, CONFIGS))


def on_hub(name: str) -> bool:
    return not (is_url(name) or os.path.isabs(name))


def tokenizer_files(name: str, revision: str | None, login: Login) -> TokenizerFiles:
    place = _download(name, revision) if on_hub(name) else name
    storage = storage_for(place, login)
    main = place if place.lower().endswith(".json") or storage.stat(place) else join(place, MAIN)
    folder, _, file = main.rpartition("/")
    names = _BESIDE if file == MAIN else ()
    content, *others = each(storage, storage.read, [main, *(join(folder, one) for one in names)])
    beside = dict(zip(names, others, strict=True))
    if content is None and on_hub(name):
        raise RecipeError(f"There is no {MAIN} in {name}. {hub_advice(name, revision)}")
    if content is None or file != MAIN:
        refuse_other_formats(storage, main, content, beside.get(CONFIG))
    if content is None:
        raise RecipeError(
            f"There is no {file} in {folder}. `tokenizer` takes a Hub name, a "
            "tokenizer.json or its folder, and local paths are relative to the recipe."
        )
    commit = os.path.basename(place) if on_hub(name) else None
    return TokenizerFiles(name, commit, content, beside)


def _download(name: str, revision: str | None) -> str:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return snapshot_download(name, revision=revision, allow_patterns=[MAIN, *_BESIDE])
    except Exception as error:
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        refused = status in (401, 403, 404) or isinstance(error, errors.HFValidationError)
        raise (RecipeError if refused else TransientError)(
            f"The tokenizer {name} is not a local path, and cannot be had from the Hugging Face "
            f"Hub: {(str(cause) or repr(cause)).splitlines()[0]} Check its name and revision, "
            "and for a gated one, set HF_TOKEN."
        ) from error
