import corpusops
from corpusops.stages.block.dividing import DAY_DOCUMENTS
from tests.helpers import make_records, write_recipe, write_shard


def test_a_new_day_leaves_the_index_shards_of_earlier_days_as_they_are(tmp_path):
    sources = {"web": {"files": "in/{date}.jsonl", "since": "2025-01-01"}}
    recipe, shards = write_recipe(tmp_path, sources=sources), []
    for day, documents in enumerate([DAY_DOCUMENTS, 10, DAY_DOCUMENTS, 20], 1):
        write_shard(tmp_path / f"in/2025-01-0{day}.jsonl", make_records(documents, day, words=2))
        corpusops.build(recipe, workers=1, date=f"2025-01-0{day}")
        shards.append(corpusops.load(recipe).splits["train"].index_shards)
    # A small day shares an index shard with the next.
    assert [one.num_documents for one in shards[-1]] == [DAY_DOCUMENTS, DAY_DOCUMENTS + 10, 20]
    assert (shards[-1][:1], shards[-1][:2]) == (shards[0], shards[2])
