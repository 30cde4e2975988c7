"""The stages as Airflow DAGs, and an Airflow to run them on. Nothing else imports Airflow."""
