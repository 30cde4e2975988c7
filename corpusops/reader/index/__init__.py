"""From blocks and documents to their tokens and their source lines."""
