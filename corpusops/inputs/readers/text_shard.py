"""Reading plain text: a record is a line, a paragraph, a file, or ends at a separator."""

from corpusops.inputs.readers.byte_shard import ByteShard
from corpusops.inputs.readers.framing import Framing
from corpusops.inputs.readers.interface import Chunk, Record, Texts, parse_each


class TextShard(ByteShard):
    def _framing(self) -> Framing:
        self._mark = (self._reading.separator or "").replace("\r\n", "\n").encode()
        return "separator" if self._mark else self._reading.document or "line"

    def parse(self, item: bytes) -> Record:
        return {"text": self.text(item)}

    def texts(self, chunk: Chunk) -> Texts:
        raw = self.raw(chunk, keep_blank=self.framing in ("line", "file"))
        texts, reasons = parse_each(self.text, raw.items, None)
        # A copy, as the tokenizer empties `texts`.
        columns, typed = (
            {name: texts[:] if name == "text" else [None] * len(texts) for name in fields}
            for fields in (self._fields, self._typed)
        )
        return Texts(texts, [None] * len(texts), raw.offsets, raw.lines, reasons, columns, typed)
