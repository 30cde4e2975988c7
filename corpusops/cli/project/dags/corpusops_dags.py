"""Gives Airflow one DAG for each recipe in the folder recipes/, beside this file."""

from corpusops.airflow.dags import recipe_dags

globals().update(recipe_dags(__file__))
