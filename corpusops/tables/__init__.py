"""Typed columns in Arrow, and the DuckDB that reads them."""
