"""Choosing documents: a verdict for each, from the stored tokens and columns."""
