"""The project that `init` writes. Its text is Python's own library, which every user has."""

import sysconfig
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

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
        content = b"".join(lines[number::count])
        files[name] = pyzstd.compress(content, {pyzstd.CParameter.checksumFlag: 1})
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
            text = path.read_text("utf-8", "replace")
            yield msgspec.json.encode({"id": name.as_posix(), "text": text}) + b"\n"
