"""Registers the corpusops plugin with Airflow."""

from corpusops.airflow.plugin import CorpusOpsPlugin

__all__ = ["CorpusOpsPlugin"]
