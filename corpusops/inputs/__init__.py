"""The one reader of shards: which files a source means, and the records in each."""
