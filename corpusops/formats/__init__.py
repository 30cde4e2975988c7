"""Every stored path and record. Writers and readers meet only here; see docs/format.md."""
