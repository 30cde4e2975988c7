"""Looking after an output: its history, its health, and what it no longer needs."""
