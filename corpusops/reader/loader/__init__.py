"""Shuffled batches that resume exactly."""
