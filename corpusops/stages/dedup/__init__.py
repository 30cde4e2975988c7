"""Dedup: a document is dropped for an earlier kept one, once their real text has been compared.

1. `find_candidates` joins the documents' band hashes. Those that share a hash share a bucket.
2. `collect` sends the tokens of all documents that buckets connect to one partition.
3. `verify` goes through a partition in order, and compares each document with the kept ones.
4. `decide` stores what became of each part's documents, so that later days need not look again.
"""
