"""A source's `where`, condition by condition. A verdict does not say which one a document failed,
so they are run again on the filtered documents."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.report.corpus import Corpus
from corpusops.tables import sandbox
from corpusops.tables.evaluating import result_type
from corpusops.tables.expressions import conditions_in, parse


class Condition(NamedTuple):
    text: str
    tests: slice
    """Its places among the tests. Only a group of built-in rules has several."""
    inner: bool = False
    """Whether it is a rule of the group before it."""
    column: str | None = None
    """The one numeric column that it names."""

    @property
    def limit(self) -> str | None:
        numbers = re.findall(r"(?<![\w.])-?\d*\.?\d+(?:[eE][+-]?\d+)?(?![\w.])", self.text)
        return next(filter(float, numbers), None)


class Where:
    def __init__(self, corpus: Corpus, source: str) -> None:
        curation, table = corpus.data.manifest.curation, corpus.table
        assert curation
        self._corpus, self._label = corpus, f"sources.{source}.where"
        kept = {
            field: name for name, field in table.fields.items() if field in curation.columns[source]
        }
        info = next(one for one in corpus.data.manifest.sources if one.name == source)
        text = None if info.chat else "text" if "edit" in info.reading else info.text
        self.conditions: list[Condition] = []
        self.unknown: list[str] = []
        """Those that need what the version does not keep. The last test stands for them all."""
        self._tests: list[str] = []
        self._columns: dict[str, str | None] = {"num_tokens": "num_tokens"}
        """The table's name for each column of the tests. None for the text."""
        for written in conditions_in(curation.rules[self._label]):
            score, _, group = written.partition(".")
            is_built_in = curation.rules.get(f"sources.{source}.scores.{score}") == "heuristics"
            rules, at = _rules(score, group) if is_built_in else [], len(self._tests)
            self.conditions += [Condition(written, slice(at, at + len(rules)))] * bool(rules)
            for one in rules or [written]:
                if not self._add(one, bool(rules), {text: None} | kept):
                    self.unknown.append(one)
        if self.unknown:
            at = len(self._tests)
            self.conditions.append(Condition(" and ".join(self.unknown), slice(at, at + 1)))
        self.names = sorted(set(filter(None, self._columns.values())))
        self.reads_text = None in self._columns.values()

    def failures(self, numbers: Ints, table: pa.Table) -> NDArray[np.bool_]:
        """For each test, which of some filtered documents fail it. `table` has their `names`."""
        columns = {
            name: table[own] if own else self._texts(numbers, table["num_tokens"].to_pylist())
            for name, own in self._columns.items()
        }
        query = f"select {', '.join(self._tests or ['false'])} from {sandbox.TABLE}"
        result = sandbox.evaluate(query, pa.table(columns), self._label)
        failed = np.array(list(map(np.asarray, result.columns)), bool)[: len(self._tests)]
        return np.vstack([failed, ~failed.any(axis=0)]) if self.unknown else failed

    def _add(self, written: str, inner: bool, known: dict[Any, str | None]) -> bool:
        expression, at = parse(self._label, "where", written, (), False), len(self._tests)
        # An earlier condition may have kept this one from the values that it cannot take.
        test = f"try({expression.sql}) is not true"
        with suppress(KeyError, sandbox.SqlError):
            columns = {name: known[field] for name, field in expression.fields.items()}
            columns |= {name: name for name in expression.built_in}
            schema = self._corpus.table.schema
            types = {k: schema([v]).types[0] if v else pa.string() for k, v in columns.items()}
            result_type(test, self._label, types)
            own = [one for one in columns.values() if one in self._corpus.numeric]
            column = own[0] if len(own) == len(columns) == 1 else None
            self.conditions.append(Condition(written, slice(at, at + 1), inner, column))
            self._tests.append(test)
            self._columns |= columns
        return len(self._tests) > at

    def _texts(self, numbers: Ints, lengths: list[int]) -> pa.Array:
        data, tokenizer = self._corpus.data, self._corpus.data.manifest.tokenizer

        def decode(pair: tuple[int, int]) -> str:
            start, stop = int(tokenizer.bos is not None), pair[1] - (tokenizer.eos is not None)
            return data.decode(self._corpus.tokens(pair[0], start, stop))

        return pa.array(data.store.each(decode, zip(numbers, lengths, strict=True)), pa.string())


def _rules(score: str, group: str) -> list[str]:
    """The conditions that a group of built-in rules stands for, such as `gopher`."""
    from corpusops.signals.heuristics.rules import RULES

    return [
        f"{score}.{name} between {low} and {high}"
        for own, rules in RULES.items()
        if group in (own, own.partition("_")[0])
        for name, (_, low, high) in rules.items()
    ]
