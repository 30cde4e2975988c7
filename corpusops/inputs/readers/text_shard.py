"""Reading a shard of plain text: a record is a line, a paragraph or the whole file."""

from corpusops.inputs.readers.byte_shard import ByteShard
from corpusops.inputs.readers.framing import Framing
from corpusops.inputs.readers.interface import Chunk, Record, Texts, parse_each


class TextShard(ByteShard):
    def _framing(self) -> Framing:
        return self._reading.document or "line"

    def parse(self, item: bytes) -> Record:
        return {"text": self.text(item)}

    def texts(self, chunk: Chunk) -> Texts:
        raw = self.raw(chunk, keep_blank=self.framing != "paragraph")
        texts, reasons = parse_each(self.text, raw.items, None)
        columns = {field: [None] * len(texts) for field in self._fields}
        return Texts(texts, [None] * len(texts), raw.offsets, raw.lines, reasons, columns)
