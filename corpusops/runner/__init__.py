"""The stages on this machine, with no Airflow."""
