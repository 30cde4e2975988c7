"""Writing a version, and moving the names that point at it."""
