"""datatrove's curation, with its defaults. Arguments: job, corpus, output, items, tokenizer.

`signatures` is the first step of MinHash alone. `leaks` prints the ids that decontamination keeps.
`chain` runs the three quality filters in FineWeb's order, and `verdicts` each on every document.
`mix` filters, decontaminates, removes near duplicates, samples and tokenizes.
"""

import json
import sys
from pathlib import Path

import numpy as np
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import filters
from datatrove.pipeline.decont import NGramsDecontFilter, NGramsDecontIndexer
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter

RULES = {
    "gopher_repetition": filters.GopherRepetitionFilter(),
    "gopher_quality": filters.GopherQualityFilter(),
    "fineweb": filters.FineWebQualityFilter(),
}


def judge(document) -> bool:
    document.metadata = {name: rule.filter(document) is True for name, rule in RULES.items()}
    return True


def run(name: str, steps: list[object], tasks: int = 2) -> None:
    LocalPipelineExecutor(steps, tasks, min(tasks, 2), logging_dir=f"{output}/logs/{name}").run()


def decontamination(items: str) -> NGramsDecontFilter:
    """Each item is given as an answer, since a question alone is not indexed by default."""
    # The indexer wants lighteval only to fetch its tasks.
    NGramsDecontIndexer._requires_dependencies = []
    indexer = NGramsDecontIndexer(folder := f"{output}/index")
    lines = Path(items).read_text().splitlines()
    hashes = {one for line in lines for one in indexer.compute_hashes(json.loads(line)["question"])}
    Path(folder).mkdir(parents=True, exist_ok=True)
    np.array(list(hashes), "<u8").tofile(f"{folder}/items.index.hashes")
    return NGramsDecontFilter(folder)


def mix(items: str, tokenizer: str) -> None:
    clean, signatures, pairs, drops = (f"{output}/{one}" for one in ("c", "s", "p", "d"))
    steps = [
        JsonlReader(corpus),
        *RULES.values(),
        decontamination(items),
        JsonlWriter(clean, compression="zstd"),
    ]
    run("sign", [*steps, minhash.MinhashDedupSignature(signatures)])
    run(
        "buckets",
        [minhash.MinhashDedupBuckets(signatures, pairs)],
        minhash.MinhashConfig().num_buckets,
    )
    run("cluster", [minhash.MinhashDedupCluster(pairs, drops)], 1)
    tokens = DocumentTokenizer(
        f"{output}/t", tokenizer, eos_token="<|endoftext|>", shuffle_documents=False
    )
    run(
        "tokenize",
        [
            JsonlReader(clean),
            minhash.MinhashDedupFilter(drops),
            filters.SamplerFilter(0.75),
            tokens,
        ],
    )


if __name__ == "__main__":
    job, corpus, output, *rest = sys.argv[1:]
    if job == "signatures":
        run(job, [JsonlReader(corpus), minhash.MinhashDedupSignature(f"{output}/s")])
    elif job == "chain":
        run(job, [JsonlReader(corpus), *RULES.values()])
    elif job == "verdicts":
        writer = JsonlWriter(f"{output}/v", compression=None)
        run(job, [JsonlReader(corpus), filters.LambdaFilter(judge), writer])
    elif job == "leaks":
        kept = decontamination(*rest).run(JsonlReader(corpus).run())
        print(json.dumps([document.id for document in kept]))
    else:
        mix(*rest)
