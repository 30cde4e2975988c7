"""Refusing a tokenizer in another format than tokenizer.json, with the command that converts it."""

import re
import shlex
from contextlib import suppress

from corpusops.errors import CorpusOpsError, RecipeError
from corpusops.storage.base import Storage
from corpusops.storage.locations import is_url

_SAVE = ".save_pretrained('converted')"
_BY_CLASS = "from transformers import {0}; {0}.from_pretrained(argv[1]{1})" + _SAVE
_FROM_FILE = _BY_CLASS.format("TokenizersBackend", ", vocab_file=argv[2]")
_TIKTOKEN = (
    "from transformers import TokenizersBackend; "
    "from transformers.convert_slow_tokenizer import TikTokenConverter; "
    "TokenizersBackend(tokenizer_object=TikTokenConverter(argv[2]).converted(), "
    "eos_token='<|endoftext|>')" + _SAVE
)
_FORMATS = {
    "a tiktoken file": (r".*\.tiktoken|tiktoken\.model", _TIKTOKEN),
    "a SentencePiece model": (r".*\.(model(\.v\w+)?|spm)", _FROM_FILE),
    "a Tekken file": (r"tekken.*\.json", _FROM_FILE),
    "a BPE vocabulary": (r"vocab\.json|merges\.txt", _BY_CLASS.format("GPT2Tokenizer", "")),
    "a WordPiece vocabulary": (r"vocab\.txt", _BY_CLASS.format("BertTokenizer", "")),
}
"""For each, its file names, and the code that converts it given its folder and its path."""

_TIKTOKEN_LINE = re.compile(rb"[A-Za-z0-9+/]+=* \d+\r?\n")
_TIKTOKEN_NOTE = (
    " A tiktoken file holds neither its split pattern nor its special tokens. The command assumes "
    "the pattern of GPT-4 and Llama 3, and adds <|endoftext|> as the next id. For others, give "
    "TikTokenConverter `pattern` and `extra_special_tokens`."
)


def refuse_other_formats(
    storage: Storage, location: str, content: bytes | None, config: bytes | None
) -> None:
    """Raise if the file is of another format or, where it is missing, a file beside it is."""
    if content is not None and b'"model"' in content and b'"added_tokens"' in content:
        return
    folder, _, name = location.rpartition("/")
    found = [location] if content is not None else []
    if name == "tokenizer.json":
        with suppress(CorpusOpsError):
            found = sorted(entry.location for entry in storage.list(folder, 1))
    for kind, (names, code) in _FORMATS.items():
        for path in found:
            if not re.fullmatch(names, path.rpartition("/")[2].lower()):
                continue
            # Llama 3's tiktoken file is named as a SentencePiece model.
            if _TIKTOKEN_LINE.match(content or storage.read(path) or b""):
                kind, code = "a tiktoken file", _TIKTOKEN
            note = _TIKTOKEN_NOTE if code == _TIKTOKEN else ""
            if not note and b'"tokenizer_class"' in (config or b""):
                code = _BY_CLASS.format("AutoTokenizer", "")
            how = "Download its folder, and convert the copy" if is_url(path) else "Convert it"
            raise RecipeError(
                f"{path} is {kind}, and corpusops reads only a tokenizer.json.{note} "
                f"{how} with:{_commands(code, folder, path)}"
            )


def hub_advice(name: str, revision: str | None) -> str:
    code = _BY_CLASS.format("AutoTokenizer", ", revision=argv[2]")
    return (
        "If it has only a SentencePiece, tiktoken or vocab.json file, convert that "
        f"with:{_commands(code, name, revision or 'main')}"
    )


def _commands(code: str, *arguments: str) -> str:
    return (
        "\n  pip install 'transformers>=5' sentencepiece protobuf tiktoken"
        f'\n  python -c "from sys import argv; {code}" {shlex.join(arguments)}'
        "\nThen set `tokenizer` to the new folder `converted`."
    )
