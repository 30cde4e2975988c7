"""From a recipe's `tokenizer` to the bytes and ids that every worker of every build uses."""

import hashlib
import os
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from corpusops.errors import DatasetError, RecipeError
from corpusops.formats import paths
from corpusops.formats.file import File
from corpusops.formats.version import TokenizerInfo, digest
from corpusops.recipe.model import Tokenizer
from corpusops.store.store import Store
from corpusops.tokenizer.configuring import configured
from corpusops.tokenizer.files import CONFIGS, TokenizerFiles, on_hub, tokenizer_files
from corpusops.tokenizer.library import load_library
from corpusops.tokenizer.special import marked_special, special_ids


class Resolved(NamedTuple):
    info: TokenizerInfo
    key: str
    content: bytes | None
    """None where the output already holds the tokenizer."""
    first: bool = False
    """Whether no build of this output has used these settings yet."""
    template: "Resolved | None" = None
    """The chat template, which has a pin of its own."""


def resolve_tokenizer(store: Store, spec: Tokenizer, only_chat: bool) -> Resolved:
    """Writes nothing. A Hub name that was built before needs no network.

    A recipe with `only_chat` has a pin apart, as it does not settle what ends plain documents.
    """
    spec = replace(spec, chat_template=UNSET)
    files = None if on_hub(spec.name) else tokenizer_files(spec.name, None, store.login)
    try:
        key = digest([spec, _digests(files) if files else [], *["chat"] * only_chat])[:32]
        pinned = store.find_cached(paths.pin(key), TokenizerInfo)
        if pinned and _is_stored(store, pinned.file):
            return Resolved(pinned, key, None)
        revision = pinned.revision if pinned else spec.revision
        files = files or tokenizer_files(spec.name, revision, store.login)
        if pinned and (content := _as_pinned(files, pinned)):
            return Resolved(pinned, key, content)
        info, content = _describe(spec, files)
    except ValueError as error:
        raise RecipeError(f"The tokenizer {spec.name} cannot be loaded: {error}") from error
    return Resolved(info, key, content, first=True)


def pin_tokenizer(store: Store, resolved: Resolved) -> None:
    """A pin counts only while its file is stored."""
    if resolved.template:
        pin_tokenizer(store, resolved.template)
        resolved = resolved._replace(info=replace(resolved.info, chat_template=None))
    if resolved.content is not None:
        store.put("tokenizers", resolved.content)
        store.write(paths.pin(resolved.key), resolved.info)


def _digests(files: TokenizerFiles) -> list[str]:
    contents = [files.main, *(files.beside[name] for name in CONFIGS if name in files.beside)]
    if (changed := configured(files)) != files.main:
        contents.append(changed)
    return [hashlib.sha256(one or b"").hexdigest() for one in contents]


def _is_stored(store: Store, file: File) -> bool:
    try:
        return bool(store.load(file))
    except DatasetError:
        return False


def _as_pinned(files: TokenizerFiles, pinned: TokenizerInfo) -> bytes | None:
    """A pin's lost file. The first release stored it without applying its configuration."""
    candidates = [files.main]
    with suppress(RecipeError):
        candidates.append(configured(files))
    marked = (marked_special(one, {pinned.bos, pinned.eos}) for one in candidates)
    return next((one for one in marked if file_of(one) == pinned.file), None)


def _describe(spec: Tokenizer, files: TokenizerFiles) -> tuple[TokenizerInfo, bytes]:
    content = configured(files)
    library = load_library(content)
    bos, eos, pad = special_ids(spec, library, files.configs)
    content = marked_special(content, {bos, eos})
    name = spec.name if on_hub(spec.name) else os.path.basename(spec.name)
    dtype: Literal["uint16", "uint32"] = "uint16" if library.dtype.itemsize == 2 else "uint32"
    file = file_of(content)
    return TokenizerInfo(name, files.revision, file, library.size, dtype, bos, eos, pad), content


def file_of(content: bytes) -> File:
    sha256 = hashlib.sha256(content).hexdigest()
    return File(paths.data("tokenizers", sha256), sha256, len(content))
