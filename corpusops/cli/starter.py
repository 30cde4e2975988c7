"""The project that `init` writes. Its text is Python's own library and language reference."""

import sysconfig
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from pydoc_data.topics import topics

import msgspec
import pyzstd

from corpusops.errors import UsageError
from corpusops.storage.local import LocalStorage

RECIPE = "dags/recipes/demo.yaml"
THIN_FILES = ("dags/corpusops_dags.py", "plugins/corpusops_plugin.py")

_CLUSTERS, _SHARDS = 2, 4
_RECIPE_TEXT = f"""\
name: demo                 # the DAG is corpus_demo
output: ../../datasets/demo   # local paths are relative to this file
sources:
  stdlib:
    template: ../../shards/c{{0}}/s{{1:02}}.jsonl.zst
    layout: [{_CLUSTERS}, {_SHARDS}]
    where: lines >= 20     # SQL over the records' fields
  reference:
    files: ../../shards/reference.jsonl.zst
curate:
  dedup: near
  mix: {{tokens: 2e6, shares: {{stdlib: 9, reference: 1}}}}
tokenizer: openai-community/gpt2
blocks: {{size: 1024, mode: none}}
splits: {{train: 98, validation: 2}}
airflow: {{workers: 2}}
"""


def write_project(folder: str) -> Path:
    """Returns the recipe's path. No existing file is ever replaced."""
    root = Path(folder).expanduser()
    templates = resources.files("corpusops.cli") / "project"
    files = {name: (templates / name).read_bytes() for name in THIN_FILES}
    lines = list(_sample_lines())
    for number in range(count := _CLUSTERS * _SHARDS):
        name = f"shards/c{number // _SHARDS}/s{number % _SHARDS:02}.jsonl.zst"
        files[name] = _shard(lines[number::count])
    files["shards/reference.jsonl.zst"] = _shard(map(_line, topics, topics.values()))
    files[RECIPE] = _RECIPE_TEXT.encode()
    storage = LocalStorage()
    for name, content in files.items():
        if storage.read(str(root / name)) not in (None, content):
            raise UsageError(f"{root / name} exists, with other content. Choose another folder.")
    for name, content in files.items():
        if not (root / name).exists():
            storage.write(str(root.absolute() / name), content)
    return root / RECIPE


def _sample_lines() -> Iterator[bytes]:
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        name = path.relative_to(library)
        if name.parts[0] not in ("test", "site-packages", "encodings"):
            yield _line(name.as_posix(), path.read_text("utf-8", "replace"))


def _line(name: str, text: str) -> bytes:
    return msgspec.json.encode({"id": name, "text": text, "lines": text.count("\n")}) + b"\n"


def _shard(lines: Iterable[bytes]) -> bytes:
    return pyzstd.compress(b"".join(lines), {pyzstd.CParameter.checksumFlag: 1})
