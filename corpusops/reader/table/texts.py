"""The text of stored documents: from their tokens, or else from their shards.

Only a text that has its document's stored hash is given out. A conversation's hash is not of its
text, so it is given as its tokens decode.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from threading import get_ident

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.file import File
from corpusops.formats.publication import Origins, Shard
from corpusops.formats.version import PlacedSegment
from corpusops.inputs.readers.opening import open_shard
from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.table.rows import PLACE
from corpusops.spans import edges_of, groups, portions
from corpusops.storage.locations import storage_for
from corpusops.store.publications import moved_with, recipe_of
from corpusops.store.store import Store
from corpusops.words.spelling import spelling_of

BATCH_TOKENS = 2**18
Places = NDArray[np.void]


@dataclass
class _Cursor:
    """How far a thread has read a shard: the texts of one chunk, and the chunks that follow."""

    shard: tuple[str, str]
    chunks: Iterator[dict[int, str]]
    texts: dict[int, str]
    offset: int = 0


class DocumentTexts:
    """Threads may share it."""

    def __init__(self, data: VersionReader) -> None:
        self._data, self._tokenizer = data, data.manifest.tokenizer
        self._chats = {one.name for one in data.manifest.sources if one.chat}
        # A threading.local would be emptied after each call from one of DuckDB's threads.
        self._cursors: dict[int, _Cursor] = {}

    def read(self, column: pa.Array) -> list[bytes]:
        """In UTF-8, for values of the table's column `PLACES` in any order."""
        places = np.frombuffer(b"".join(column.to_pylist()), PLACE)
        texts = np.empty(len(places), object)
        for number, at in groups(places["segment"]):
            at = at[places["offset"][at].argsort()]
            for some in portions(places["num_tokens"][at], BATCH_TOKENS):
                texts[at[some]] = self._of_segment(self._data.segments[number], places[at[some]])
        return list(texts)

    def _of_segment(self, segment: PlacedSegment, places: Places) -> NDArray[np.object_]:
        info, chat = self._tokenizer, segment.source in self._chats
        lengths, spelled = (
            places["num_tokens"].astype(np.int64),
            _spelled(self._data.store, info.file),
        )
        full = lengths > 0
        tokens = self._data.tokens.sweep(
            places["segment"][full], places["start"][full], lengths[full]
        )
        edges = edges_of(lengths)
        starts = edges[:-1] + (not chat and info.bos is not None)
        stops = edges[1:] - (not chat and info.eos is not None)

        def decoded(at: int) -> bytes:
            return self._data.decode(tokens[starts[at] : stops[at]]).encode()

        if chat:
            return np.array(list(map(decoded, range(len(places)))), object)
        # A damaged token then gives a wrong text, which the hash finds.
        tokens = np.minimum(tokens, len(spelled) - 1)
        _, offsets, joined = spelled.take(tokens).buffers()
        cuts = map(slice, *np.frombuffer(offsets, np.int64)[[starts, stops]].tolist())
        texts = np.array(list(map(joined.to_pybytes().__getitem__, cuts)), object)
        wrong = np.flatnonzero(_hashes(texts) != places["hash"])
        # SentencePiece puts a space first. The library knows special tokens, and other decoders.
        for attempt in (
            lambda at: texts[at][1:],
            decoded,
            lambda at: self._from_shard(segment, int(places["offset"][at])),
        ):
            texts[wrong] = np.array(list(map(attempt, wrong.tolist())), object)
            wrong = wrong[_hashes(texts[wrong]) != places["hash"][wrong]]
        if len(wrong):
            raise DatasetError(
                f"The tokens of {segment.source}/{segment.shard} do not give its text back, as "
                f"with a tokenizer that drops case or characters, and that shard is gone, has "
                "changed or went through `edit`. Put the shard back, or do without `text`. "
                "`corpusops verify` tells whether the tokens are damaged."
            )
        return texts

    def _from_shard(self, segment: PlacedSegment, offset: int) -> bytes:
        """Each thread reads on from where it was, if the document lies ahead."""
        own, shard = self._cursors.get(get_ident()), (segment.source, segment.shard)
        if not own or own.shard != shard or (offset < own.offset and offset not in own.texts):
            own = self._cursors[get_ident()] = _Cursor(shard, self._chunks(*shard), {})
        own.offset = offset
        while offset not in own.texts and (texts := next(own.chunks, None)) is not None:
            own.texts = texts
        return own.texts.get(offset, "").encode()

    def _chunks(self, source: str, name: str) -> Iterator[dict[int, str]]:
        """Texts by their offsets. A shard that is lost has no chunks."""
        store, recipe = self._data.store, recipe_of(self._data.store, self._data.version)
        if not (recipe and (shard := self._shards.get((source, name))) and shard.entry.location):
            return
        was, reading = shard.entry.location, recipe.sources[source].reading
        for place in (moved_with(was, recipe.output, store.root), was):
            if entry := storage_for(place, store.login).stat(place):
                with open_shard(replace(shard, entry=entry), reading, login=store.login) as reader:
                    for parsed in map(reader.texts, reader.chunks()):
                        pairs = zip(parsed.offsets.tolist(), parsed.texts, strict=True)
                        yield {offset: text or "" for offset, text in pairs}
                return

    @cached_property
    def _shards(self) -> dict[tuple[str, str], Shard]:
        origins = self._data.store.find_cached(paths.origins(self._data.version), Origins)
        return {(one.source, one.name): one for one in origins.shards} if origins else {}


@lru_cache(maxsize=2)
def _spelled(store: Store, tokenizer: File) -> pa.Array:
    """The bytes of each token."""
    text, edges, _ = spelling_of(store.load(tokenizer))
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)


def _hashes(texts: NDArray[np.object_]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))
