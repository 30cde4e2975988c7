"""The table `documents`, and SQL over it. This imports pyarrow, and for SQL DuckDB."""
