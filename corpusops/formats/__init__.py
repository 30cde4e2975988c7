"""Every stored path and record. Writers and readers meet only here.

See docs/reference/format.md.
"""
