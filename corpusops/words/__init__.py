"""Words from stored tokens, for deduplication, decontamination and search."""
