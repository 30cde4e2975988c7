# Reads the sample shards that `corpusops init demo` writes, when run at the repository's root.
name: example                    # the DAG is corpus_example
output: ../../datasets/example   # local paths are relative to this file
sources:
  stdlib:
    template: ../../demo/shards/c{0}/s{1:02}.jsonl.zst
    layout: [2, 4]
tokenizer: openai-community/gpt2
blocks: {size: 1024, mode: none}
splits: {train: 98, validation: 2}
airflow:
  workers: 2
  # schedule: "@daily"
