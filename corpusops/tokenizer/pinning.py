"""From a recipe's `tokenizer` to the bytes and ids that every worker of every build uses."""

import hashlib
import json
import os
from typing import Literal, NamedTuple

from corpusops.errors import DatasetError, RecipeError, TransientError
from corpusops.formats import paths
from corpusops.formats.version import File, TokenizerInfo, digest
from corpusops.recipe.model import Tokenizer
from corpusops.storage.base import Login
from corpusops.storage.concurrency import each
from corpusops.storage.locations import is_url, join, storage_for
from corpusops.store.store import Store
from corpusops.tokenizer.engine import compile_tokenizer
from corpusops.tokenizer.special import marked_special, special_ids

_MAIN = "tokenizer.json"
_CONFIGS = ("tokenizer_config.json", "special_tokens_map.json", "config.json")


class Resolved(NamedTuple):
    info: TokenizerInfo
    key: str
    content: bytes | None
    """None where the output already holds the tokenizer."""


def resolve_tokenizer(store: Store, spec: Tokenizer) -> Resolved:
    """Writes nothing. A Hub name that was built before needs no network."""
    on_hub = not (is_url(spec.name) or os.path.isabs(spec.name))
    files = [] if on_hub else _read_files(spec.name, store.login)
    key = digest([spec, [hashlib.sha256(one or b"").hexdigest() for one in files]])[:32]
    pinned = store.find_cached(paths.pin(key), TokenizerInfo)
    if pinned and _is_stored(store, pinned.file):
        return Resolved(pinned, key, None)
    name, revision = os.path.basename(spec.name), None
    if on_hub:
        folder = _download(spec.name, pinned.revision if pinned else spec.revision)
        name, revision, files = (
            spec.name,
            os.path.basename(folder),
            _read_files(folder, store.login, spec.name),
        )
    info, content = _describe(spec, name, revision, files[0] or b"", files[1:])
    return Resolved(info, key, content)


def pin_tokenizer(store: Store, resolved: Resolved) -> None:
    """In either order, as a pin counts only while its file is stored."""
    if (content := resolved.content) is not None:
        store.together(
            lambda: store.put("tokenizers", content),
            lambda: store.write(paths.pin(resolved.key), resolved.info),
        )


def _is_stored(store: Store, file: File) -> bool:
    try:
        return bool(store.load(file))
    except DatasetError:
        return False


def _read_files(place: str, login: Login, label: str | None = None) -> list[bytes | None]:
    """The tokenizer, then its configs. A file of another name has none: they could be anyone's."""
    storage = storage_for(place, login)
    main = place if place.lower().endswith(".json") or storage.stat(place) else join(place, _MAIN)
    folder, _, name = main.rpartition("/")
    configs = [join(folder, config) for config in _CONFIGS] if name == _MAIN else []
    files = each(storage, storage.read, [main, *configs])
    if files[0] is None:
        raise RecipeError(
            f"There is no {name} in {label or folder}. `tokenizer` takes a Hub name, a "
            "tokenizer.json or its folder, and local paths are relative to the recipe."
        )
    return files


def _download(name: str, revision: str | None) -> str:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return snapshot_download(name, revision=revision, allow_patterns=[_MAIN, *_CONFIGS])
    except Exception as error:
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        refused = status in (401, 403, 404) or isinstance(error, errors.HFValidationError)
        raise (RecipeError if refused else TransientError)(
            f"The tokenizer {name} is not a local path, and cannot be had from the Hugging Face "
            f"Hub: {(str(cause) or repr(cause)).splitlines()[0]} Check its name and revision, "
            "and for a gated one, set HF_TOKEN."
        ) from error


def _describe(
    spec: Tokenizer, name: str, revision: str | None, content: bytes, configs: list[bytes | None]
) -> tuple[TokenizerInfo, bytes]:
    try:
        tokenizer = compile_tokenizer(content)
        settings = [dict(json.loads(config)) for config in configs if config]
    except (ValueError, TypeError) as error:
        raise RecipeError(f"The tokenizer {spec.name} cannot be loaded: {error}") from error
    bos, eos, pad = special_ids(spec, tokenizer, settings)
    content = marked_special(content, tokenizer, {bos, eos})
    size = max(tokenizer.get_vocab().values(), default=0) + 1
    sha256 = hashlib.sha256(content).hexdigest()
    file = File(paths.data("tokenizers", sha256), sha256, len(content))
    dtype: Literal["uint16", "uint32"] = "uint16" if size <= 2**16 else "uint32"
    return TokenizerInfo(name, revision, file, size, dtype, bos, eos, pad), content
