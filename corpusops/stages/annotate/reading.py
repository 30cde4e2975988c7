"""Reading a shard again, for the records that its stored documents were made from."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby

import numpy as np

from corpusops.errors import InputError
from corpusops.formats.arrays import document_rows
from corpusops.formats.version import Segment
from corpusops.formats.work import PlannedShard
from corpusops.inputs.editing import edited
from corpusops.inputs.readers.interface import Chunk
from corpusops.inputs.readers.opening import open_shard
from corpusops.signals.batches import Records
from corpusops.stages.plan.planned import Planned
from corpusops.tokenizer.chat.records import chat_fields


def read_again(
    planned: Planned, listed: PlannedShard, segments: list[Segment], fields: list[str]
) -> Iterator[tuple[Segment, Iterator[Records]]]:
    """Each segment that has documents. Its batches are parsed only if they are asked for."""
    store, shard = planned.store, listed.shard
    ingestion = planned.plan.ingestion(shard.source)
    first_lines = list(accumulate((one.lines for one in segments), initial=1))
    firsts = list(accumulate((one.counts.records for one in segments), initial=0))

    def batches(number: int, chunks: Iterable[Chunk]) -> Iterator[Records]:
        segment, first_line, first = segments[number], first_lines[number], firsts[number]
        assert segment.documents
        index, found = document_rows(store.load(segment.documents), segment.counts.documents), 0
        offsets = index["offset"].copy()
        for chunk in chunks:
            own = index[slice(*offsets.searchsorted([chunk.offset, chunk.end]))]
            parsed = edited(reader.texts(chunk), reading, store.code, lambda _: shard.name)
            if np.count_nonzero(kept := np.isin(parsed.offsets, own["offset"])) == len(own) > 0:
                found += len(own)
                lines = own["line"].astype(np.int64) + first_line
                beside = listed.sides, first, firsts[-1]
                yield Records(shard, reading, parsed, kept, own["num_tokens"], lines, *beside)
            first += len(kept)
        if found != len(index):
            raise InputError(
                f"{shard.entry.location} has changed since it was tokenized. Build again."
            )

    reading, size = ingestion.reading, ingestion.segment_bytes
    turns = chat_fields(reading)
    with open_shard(shard, reading, size, fields=turns, typed=fields, login=store.login) as reader:
        # By the stored segments, as an earlier release may have cut fewer than this reader does.
        ends = [one.end for one in segments[:-1]]
        for number, own in groupby(reader.chunks(), lambda one: bisect_right(ends, one.offset)):
            if segments[number].documents:
                yield segments[number], batches(number, own)
