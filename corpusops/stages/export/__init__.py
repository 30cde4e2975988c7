"""The export stage: a version in the files that a trainer reads. It starts in `steps`."""
