"""Finding a tokenizer and its special tokens, and running it."""
