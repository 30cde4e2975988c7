"""The recipes of the datasets in format_1.zip."""

from tests.released.reading import BUCKET, DAYS

COMMON = {
    "tokenizer": f"{BUCKET}/in/chars.json",
    "sources": {
        "web": {"files": f"{BUCKET}/in/web"},
        "book": {"files": f"{BUCKET}/in/book.txt", "document": "paragraph", "split": "test"},
    },
    "splits": {"train": 3, "validation": 1},
    "max_rejected": 0.1,
    "segment_bytes": 2500,
    "index_documents": 30,
}
MODES = ("none", "complete", "complete_doc", "eos", "best_fit")
RECIPES = {
    **{
        mode: COMMON | {"output": f"{BUCKET}/modes", "blocks": {"size": 256, "mode": mode}}
        for mode in MODES
    },
    "daily": {
        "output": f"{BUCKET}/daily",
        "tokenizer": {"name": COMMON["tokenizer"], "bos": "<pad>"},
        "sources": {"web": {"files": f"{BUCKET}/in/days/{{date}}", "since": DAYS[0]}},
        "exports": {"megatron": f"{BUCKET}/exports"},
    },
}
