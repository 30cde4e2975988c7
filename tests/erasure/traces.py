"""Erasing through the command, and looking for what is left."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyzstd
from click.testing import CliRunner

import corpusops
from corpusops.cli.app import app
from tests.helpers import char_ids

SECRET = "zq7secret"
"""Stands in the text, the id and each column of a document that is to go."""


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def files_in(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {str(path): path.read_bytes() for path in paths if path.is_file()}


def holding(files, word=SECRET):
    """The files that have a word: as text, as hexadecimal, or as ids of any width."""
    ids = np.array(char_ids([word])[:-1])
    needles = [word.encode(), word.encode().hex().encode()]
    needles += [ids.astype(kind).tobytes() for kind in ("<u2", "<u4", "<i8")]
    needles.append(str(ids.tolist())[1:-1].encode())

    def opened(name, data):
        if name.endswith(".parquet"):
            return str(pq.read_table(pa.BufferReader(data)).to_pydict()).encode()
        return pyzstd.decompress(data) if name.endswith(".zst") else data

    pattern = re.compile(b"|".join(map(re.escape, needles)))
    return [name for name, data in files.items() if pattern.search(opened(name, data))]


def rows_of(dataset):
    return run("sql", dataset, "select * from documents order by source, shard, line")


def contents(dataset):
    """Each split's documents, with their masks, as the index locates them."""
    data, found = corpusops.load(dataset), []
    for split, size in data.manifest.splits.items():
        for at in range(size.num_documents):
            one = data.read_documents(split, [at])
            mask = None if one.mask is None else one.mask.tolist()
            place = one.provenance.source[0], one.provenance.shard[0], int(one.provenance.line[0])
            found.append((place, split, one.tokens.tolist(), mask))
    return sorted(found)


def versions_of(output):
    return [one["version"] for one in run("versions", output)]


def erase_and_compare(output, *selection):
    """Erase, and check that each version's successor is that version less the listed documents."""
    before = {
        one: (rows_of(f"{output}@{one}"), contents(f"{output}@{one}"))
        for one in versions_of(output)
    }
    receipt = run("erase", output, *selection, "--delete")
    gone = {(one[0], one[1], one[2], one[5]) for one in receipt["documents"]}
    for old, (rows, documents) in before.items():
        new = f"{output}@{receipt['versions'].get(old, old)}"
        staying = [
            r for r in rows if (r["source"], r["shard"], r["line"], r["text_hash"]) not in gone
        ]
        places = {(row["source"], row["shard"], row["line"]) for row in staying}
        assert (old in receipt["versions"]) == (staying != rows)
        assert rows_of(new) == staying
        assert contents(new) == [one for one in documents if one[0] in places]
        run("verify", new)
    return receipt
