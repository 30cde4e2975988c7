"""Freezing what one build reads."""
