"""Reading a published version. This imports neither Airflow, Dask, torch nor tokenizers."""
