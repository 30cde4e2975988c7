"""The Corpus tab, as Airflow's API server serves it. Tasks never import this."""
