"""The recipes of the datasets in format_2.zip, and the questions whose answers were noted."""

from tests.released.reading import BUCKET

IN = f"{BUCKET}/in"
PHRASE = "a heron waits by the weir"
FOUND = ["source", "shard", "line", "dropped", "excerpt"]
TEMPLATE = "{% for turn in messages %}[{{ turn.role }}]{{ turn.content }}</s>{% endfor %}"
TEMPLATE += "{% if add_generation_prompt %}[assistant]{% endif %}"

COMMON = {"tokenizer": f"{IN}/chars.json", "segment_bytes": 2500, "index_documents": 12}
JSON_FIELDS = ["rare", "flag", "count", "digest", "score", "url", "none_yet", "tags", "ranks"]
COLUMNS = {
    "output": f"{BUCKET}/columns",
    "splits": {"train": 3, "validation": 1},
    "sources": {
        "web": {
            "files": f"{IN}/web",
            "columns": [*JSON_FIELDS, "spans", "extra", "meta.site", "lang", "source"],
            "where": "score > 0.25 and num_tokens > 20",
            "repeat": "case when flag then 2 else 1 end",
        },
        "sheet": {"files": f"{IN}/sheet.csv", "columns": ["note"], "where": "stars::int >= 2"},
        "table": {
            "files": f"{IN}/table.parquet",
            "columns": ["seen", "day", "small", "labels", "raw"],
            "where": "quality > 0.25",
            "repeat": 1.5,
        },
    },
    "curate": {"exclude": [{"files": f"{IN}/urls.txt", "by": "url"}, {"files": f"{IN}/ids.txt"}]},
}
COPIES = {
    "output": f"{BUCKET}/copies",
    "sources": {
        "pages": {"files": f"{IN}/pages"},
        "books": {"files": f"{IN}/books.jsonl"},
        "held": {"files": f"{IN}/held.jsonl", "split": "test"},
    },
}
NEAR = {"dedup": "near", "decontaminate": {"quiz": {"files": f"{IN}/quiz.jsonl"}}}
MIX = {"tokens": 2400, "shares": {"pages": 2, "books": 1}}
RECIPES = {
    "columns": COMMON | COLUMNS,
    "exact": COMMON | COPIES | {"curate": {"dedup": "exact"}},
    "near": COMMON | COPIES | {"curate": NEAR},
    "mix": COMMON | COPIES | {"curate": NEAR | {"mix": MIX}},
    "chat": COMMON
    | {
        "output": f"{BUCKET}/chat",
        "tokenizer": {"name": COMMON["tokenizer"], "chat_template": TEMPLATE},
        "blocks": {"size": 200},
        "sources": {
            "talks": {"files": f"{IN}/talks.jsonl", "messages": "messages"},
            "books": {"files": f"{IN}/books.jsonl"},
        },
    },
    "daily": COMMON
    | {
        "output": f"{BUCKET}/daily",
        "sources": {
            "web": {"files": f"{IN}/days/{{date}}", "since": "2026-12-01", "where": "score > 0.25"}
        },
        "curate": {"dedup": "exact"},
    },
}
