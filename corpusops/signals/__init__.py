"""Signals: each makes one fact about every document of a segment, as an Arrow column."""
