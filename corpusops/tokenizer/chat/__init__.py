"""Conversations as token ids and a loss mask, through a tokenizer's chat template."""
