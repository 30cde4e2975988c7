"""`corpusops.stream`: raw records with no build."""
