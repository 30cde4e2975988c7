"""Finding the documents that hold a phrase."""
