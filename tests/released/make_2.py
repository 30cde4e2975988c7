"""How format_2.zip and format_2.json were made. They pin format 2, so they are never made again.

This runs in a checkout of commit 361686a, with this folder copied in, as
`python -m tests.released.make_2`.
"""

import datetime
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq

import corpusops
from tests.helpers import make_records, run_cli, write_recipe, write_shard, write_tokenizer
from tests.released import format_2, making, reading


def with_fields(records):
    """A field of every stored type. The last record has none of them."""
    for at, record in enumerate(records[:-1]):
        record |= {
            "rare": "once" if record["id"] == "2-1" else None,
            "flag": at % 3 == 0,
            "count": at - 2,
            "digest": 2**64 - 1 - at,
            "score": (7 + 3 * at) % 10 / 10,
            "url": f"https://example.org/{record['id']}/é",
            "none_yet": [],
            "tags": ["a", "語", None][: at % 4],
            "ranks": [at, 0.5][: at % 3],
            "spans": [[0, at, 0.5]],
            "extra": {"depth": at, "names": ["x"]},
            "meta": {"site": f"site {at % 2}"},
            "source": "crawl",
        }
    records[0]["text"] += f" {format_2.PHRASE}"
    return records


def write_columns(folder):
    write_shard(folder / "web/lang=en/a.jsonl.zst", with_fields(make_records(10, 1, 20)))
    write_shard(folder / "web/lang=fr/b.jsonl", with_fields(make_records(4, 2, 20)))
    cells = (f'c{at},"row {at}, as a sheet holds it",{at},{"x" * (at % 3)}\n' for at in range(5))
    write_shard(folder / "sheet.csv", "id,text,stars,note\n" + "".join(cells))
    times = [datetime.datetime(2026, 1, 2 + at, 3, 4, 5, 250_000 * (at % 2)) for at in range(5)]
    columns = {
        "text": [one["text"] for one in make_records(6, 3, 20)],
        "quality": pa.array([0.7, 0.1, 0.3, 0.9, 0.5, None], pa.float32()),
        "seen": pa.array([*times, None], pa.timestamp("us")),
        "day": [None, *(one.date() for one in times)],
        "small": pa.array(range(6), pa.int8()),
        "labels": [["p"], [], None, ["q", "r"], ["s"], ["t"]],
        "raw": [b"plain", b"\xff\x00", None, b"", b"a", b"b"],
    }
    pq.write_table(pa.table(columns), table := io.BytesIO(), 4)
    write_shard(folder / "table.parquet", table.getvalue())
    write_shard(folder / "urls.txt", "https://example.org/1-3/é\nhttps://example.org/absent\n")
    write_shard(folder / "ids.txt", "c3\n")


def write_copies(folder):
    """Each pair is either equal, over 0.95 alike, or unrelated, so no estimate decides it."""
    rng = random.Random(4)

    def prose(words):
        return " ".join("".join(rng.choices("abcdefghijklmnop", k=3)) for _ in range(words))

    def write(name, texts):
        write_shard(folder / name, [{"text": text} for text in texts])

    pages, held, items = ([prose(words) for _ in range(6)] for words in (90, 90, 20))
    write("pages/a.jsonl", [*pages, pages[0], f"{format_2.PHRASE} {prose(30)}", held[0]])
    write("pages/b.jsonl.gz", [f"{pages[1]} end", pages[0], f"{held[1]} end", prose(40)])
    leak = f"{prose(10)} {items[2].upper()} {prose(10)}"
    write("books.jsonl", [prose(30), pages[2], leak, f"{format_2.PHRASE} {prose(20)}", prose(25)])
    write("held.jsonl", held[:3])
    write("quiz.jsonl", items)


def write_inputs(folder):
    write_columns(folder)
    write_copies(folder)
    texts = [format_2.PHRASE, *(one["text"] for one in make_records(18, 5, 6)), "long " * 60]
    turns = [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]
    talks = [{"messages": turns[at : at + 4]} for at in range(0, len(turns), 4)]
    write_shard(folder / "talks.jsonl", talks)
    first, second = (with_fields(make_records(5, seed, 20)) for seed in (6, 7))
    write_shard(folder / f"days/{reading.DAYS[0]}/a.jsonl", first)
    write_shard(folder / f"days/{reading.DAYS[1]}/a.jsonl", [*second, first[0]])
    write_tokenizer(folder / "chars.json")


def as_asked(dataset):
    """Each row is a line of JSON, to keep the file short and a failure readable."""
    query = "select * from documents order by source, shard, line"
    rows = json.loads(run_cli("sql", dataset, query, "--json").stdout)
    found = corpusops.load(dataset).find(format_2.PHRASE)[format_2.FOUND]
    return {
        "columns": list(rows[0]),
        "rows": [json.dumps(list(row.values())) for row in rows],
        "found": found.to_csv(index=False),
    }


def build_all(folder):
    versions = {}
    for name, settings in format_2.RECIPES.items():
        recipe, output = write_recipe(folder, **settings), settings["output"].split("/")[-1]
        for day in reading.DAYS if name == "daily" else [None]:
            versions[day or name] = f"{output}@{corpusops.build(recipe, 1, date=day).version}"
    datasets = {name: f"{reading.BUCKET}/{one}" for name, one in versions.items()}
    return {
        "versions": versions,
        "traced": {name: reading.as_traced(one) for name, one in datasets.items()},
        "asked": {name: as_asked(one) for name, one in datasets.items()},
    }


if __name__ == "__main__":
    making.pin("format_2", write_inputs, build_all, cursor_of="mix")
