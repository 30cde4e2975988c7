"""datatrove with a filter by a score. Arguments: corpus, tokenizer, output, threshold."""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.filters import LambdaFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer

if __name__ == "__main__":
    corpus, tokenizer, output, threshold = sys.argv[1:]
    least = float(threshold)
    steps = [
        JsonlReader(corpus),
        LambdaFilter(lambda document, least=least: document.metadata["quality"] > least),
        DocumentTokenizer(output, tokenizer, eos_token="<|endoftext|>", shuffle_documents=False),
    ]
    LocalPipelineExecutor(steps, tasks=2, workers=2, logging_dir=f"{output}/logs").run()
    print(sum(int(one.read_text().split("\n")[1]) for one in Path(output).glob("*.ds.metadata")))
