"""The pages of the Corpus tab and of `corpusops report`. Nothing here knows of Airflow."""
