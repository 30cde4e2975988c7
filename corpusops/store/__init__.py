"""Reading and writing an output: its records, its catalog, damage and liveness."""
