"""An Airflow of our own, on SQLite and loopback. Only `services` imports Airflow itself."""
