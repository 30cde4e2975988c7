"""From shards to segments, and the account of what they hold."""
