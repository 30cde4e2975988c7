"""The select stages: from facts to the copies of each document, or its reason."""
