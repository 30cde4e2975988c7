"""Turn raw text shards into token datasets, and read them back.

Each name is imported on first use, so a training job never pays for the build machinery.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from corpusops.documents.dataset import DocumentDataset
    from corpusops.errors import CorpusOpsError
    from corpusops.inputs.stream.streaming import stream
    from corpusops.reader.dataset import load
    from corpusops.reader.loader.loader import Loader
    from corpusops.reader.loader.model_arguments import for_transformers
    from corpusops.runner.build import build

__all__ = [
    "CorpusOpsError",
    "DocumentDataset",
    "Loader",
    "build",
    "for_transformers",
    "load",
    "stream",
]

_HOMES = {
    "CorpusOpsError": "errors",
    "DocumentDataset": "documents.dataset",
    "Loader": "reader.loader.loader",
    "build": "runner.build",
    "for_transformers": "reader.loader.model_arguments",
    "load": "reader.dataset",
    "stream": "inputs.stream.streaming",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'corpusops' has no attribute {name!r}")
    return getattr(import_module(f"corpusops.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
