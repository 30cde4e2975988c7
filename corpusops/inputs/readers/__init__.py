"""The records in a shard, through one interface for every format."""
