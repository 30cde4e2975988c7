"""What corpusops adds to Airflow's UI. Every task loads this too, so it imports little."""

from airflow.plugins_manager import AirflowPlugin


class CorpusOpsPlugin(AirflowPlugin):
    name = "corpusops"
