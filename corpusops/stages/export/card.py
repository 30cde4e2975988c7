"""The dataset card of a Parquet export: what datasets needs to open it, and what it is made of."""

import yaml

from corpusops.formats.export import ExportPlan
from corpusops.formats.version import Manifest


def card(plan: ExportPlan, manifest: Manifest, columns: list[str], ending: str) -> bytes:
    """It names every file, so datasets refuses a folder in which one is still missing."""
    files, splits = [], []
    rows: list[list[object]] = []
    for split, parts in plan.splits.items():
        examples, tokens = parts[-1].stop, sum(part.tokens for part in parts)
        size = 4 * len(columns) * (tokens + examples)
        files.append({"split": split, "path": [part.stem + ending for part in parts]})
        splits.append({"name": split, "num_bytes": size, "num_examples": examples})
        rows.append([split, examples, tokens])
    features = [{"name": name, "list": "int32"} for name in columns]
    header = {
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {"features": features, "splits": splits},
    }
    settings, tokenizer = manifest.settings, manifest.tokenizer
    blocks = {"block_size": settings.block_size, "mode": settings.mode}
    ids = {name: getattr(tokenizer, name) for name in ("vocab_size", "bos", "eos", "pad")}
    origin = {"tokenizer": tokenizer.name, "revision": tokenizer.revision}
    paragraphs = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# {manifest.name}",
        "Token ids, exported by corpusops. Each row is one block, with no padding."
        + " `labels` repeats the ids, with -100 where a token carries no loss." * plan.request.mask,
        _code({"version": manifest.version, **blocks, "shuffle": plan.request.shuffle}),
        _table(["Split", "Examples", "Tokens"], rows),
        "## Sources",
        *_sources(manifest),
        "## Tokenizer",
        _code({**origin, "sha256": tokenizer.file.sha256, **ids}),
        "## Curation",
        *_rules(manifest),
    ]
    return ("\n\n".join(paragraphs) + "\n").encode()


def _sources(manifest: Manifest) -> list[str]:
    titles = ["Source", "Documents", "Tokens", "Share of tokens"]
    if not (curation := manifest.curation):
        counts = {source.name: source.counts for source in manifest.sources}
        rows: list[list[object]] = [
            [name, one.documents, one.tokens, _share(one.tokens, manifest.counts.tokens)]
            for name, one in counts.items()
        ]
        return ["In all splits of the version.", _table(titles, rows)]
    total = curation.total
    rows = [
        [
            name,
            one.published.documents,
            one.published.tokens,
            _share(one.published.tokens, total.published.tokens),
            _share(one.train.tokens, total.train.tokens),
        ]
        for name, one in curation.sources.items()
    ]
    return ["In all splits of the version, with copies.", _table([*titles, "Share of train"], rows)]


def _rules(manifest: Manifest) -> list[str]:
    if not (curation := manifest.curation):
        return ["No document was dropped or repeated."]
    dropped: list[list[object]] = [
        [name, reason, amount.documents, amount.tokens]
        for name, tally in curation.sources.items()
        for reason, amount in tally.dropped.items()
    ]
    table = _table(["Source", "Dropped as", "Documents", "Tokens"], dropped)
    return [_code(curation.rules), table if dropped else "No document was dropped."]


def _share(part: int, whole: int) -> str:
    return f"{part / max(whole, 1):.1%}"


def _code(facts: object) -> str:
    """Indented YAML, in which names and SQL stay text."""
    lines = yaml.safe_dump(facts, sort_keys=False, width=2**20).splitlines()
    return "\n".join(f"    {line}" for line in lines)


def _table(titles: list[str], rows: list[list[object]]) -> str:
    cells = [[f"{one:,}" if isinstance(one, int) else str(one) for one in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [titles, ["---"] * len(titles), *cells])
