"""The plumbing of the suite `hosts`."""
