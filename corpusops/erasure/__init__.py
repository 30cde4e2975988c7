"""`erase`: taking documents out of every version of an output, for good."""
