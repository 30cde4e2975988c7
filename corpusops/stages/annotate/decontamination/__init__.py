"""Dropping train documents that hold an item of an evaluation set."""
