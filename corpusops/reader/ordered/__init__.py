"""Batches whose rows go on from step to step."""
