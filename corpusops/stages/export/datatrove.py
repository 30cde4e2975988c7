"""The tokenized files of datatrove and nanotron: ids, document ends, and three lines of counts."""

from collections.abc import Iterable, Set
from typing import BinaryIO

import yaml

from corpusops.formats.export import COMPLETE, ExportPlan, Part
from corpusops.formats.version import Manifest
from corpusops.reader.dataset import Dataset
from corpusops.stages.export.beside import TOKENIZER, write_tokenizer
from corpusops.stages.export.rows import ExportRows
from corpusops.storage.locations import is_url, join
from corpusops.store.store import Store

ENDINGS = (".ds", ".ds.index", ".ds.metadata")
MASK_ENDINGS = None
LAYOUT = 2


def describe(store: Store, plan: ExportPlan, data: Dataset, stored: Set[str]) -> None:
    """nanotron loads a tokenizer by the name in the metadata, and takes its EOS from that."""
    write_tokenizer(store, data, stored)
    # After a move, the metadata names the old place. The last is fixed last, so it tells for all.
    wanted = {
        path: _metadata(store.root, data.manifest, part)
        for part in plan.parts
        if (path := part.stem + ENDINGS[2]) in stored
    }
    if wanted and store.read_bytes(last := max(wanted)) != wanted[last]:
        store.delete(COMPLETE)
        for path in sorted(wanted):
            store.write_bytes(path, wanted[path])


def write(rows: ExportRows, parts: Iterable[tuple[Part, list[BinaryIO]]]) -> None:
    tokenizer = rows.data.manifest.tokenizer
    for part, (ids, index, metadata) in parts:
        for batch in rows.batches(part):
            # Where two documents end at one place, datatrove's reader gives wrong positions.
            ends = batch.lengths[batch.lengths > 0].cumsum() + ids.tell() // tokenizer.itemsize
            index.write(ends.astype("<u8").data)
            ids.writelines(batch.ids)
        metadata.write(_metadata(rows.location, rows.data.manifest, part))


def _metadata(location: str, manifest: Manifest, part: Part) -> bytes:
    first = f"{_tokenizer_name(location, manifest)}|{manifest.tokenizer.itemsize}"
    return f"{first}\n{part.tokens}\n{metric(part.tokens)}T".encode()


def metric(count: int) -> str:
    """Three digits, a space and a prefix: 1.50 k."""
    rounded = int(float(f"{count:.3g}"))
    power, whole = divmod(len(str(rounded)) - 1, 3)
    return f"{rounded / 1000**power:.{2 - whole}f} {' kMGTPE'[power].strip()}"


def configuration(location: str, plan: ExportPlan, manifest: Manifest) -> list[str]:
    """nanotron's YAML, with a stage for the split `train`, or else the first."""
    folders = {split: join(location, split) for split in plan.splits}
    name, own = _tokenizer_name(location, manifest), join(location, TOKENIZER)
    dataset = {
        "dataset_folder": [folders.pop("train" if "train" in folders else next(iter(folders)))],
        # From a bucket, nanotron reads no metadata.
        "tokenizer_name": name,
        "vocab_size": manifest.tokenizer.vocab_size,
        "token_size_in_bytes": manifest.tokenizer.itemsize,
    }
    settings = {
        "tokenizer": {"tokenizer_name_or_path": name},
        "data_stages": [{"name": "train", "start_training_step": 1, "data": {"dataset": dataset}}],
    }
    copy = f"# First copy the folder {own} to {name}, in the folder where nanotron starts."
    lines = yaml.safe_dump(settings, sort_keys=False, width=2**20).splitlines()
    others = (f"# The split {split}: {folder}" for split, folder in folders.items())
    return [*[copy] * (name != own), *lines, *others]


def _tokenizer_name(location: str, manifest: Manifest) -> str:
    """transformers loads none from a bucket, and readers cut the metadata at a bar."""
    if is_url(location) or "|" in location:
        return f"./{TOKENIZER}-{manifest.version}"
    return join(location, TOKENIZER)
