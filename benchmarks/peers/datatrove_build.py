"""datatrove's pipeline, with no shuffle. Arguments: corpus, tokenizer, its EOS, output."""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer

if __name__ == "__main__":
    corpus, tokenizer, end, output = sys.argv[1:]
    steps = [
        JsonlReader(corpus),
        DocumentTokenizer(output, tokenizer, eos_token=end, shuffle_documents=False),
    ]
    LocalPipelineExecutor(steps, tasks=2, workers=2, logging_dir=f"{output}/logs").run()
    print(sum(int(one.read_text().split("\n")[1]) for one in Path(output).glob("*.ds.metadata")))
