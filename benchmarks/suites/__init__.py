"""Each module has `run(bench)`, which yields rows. Its docstring is their heading."""
