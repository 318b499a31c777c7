"""Whole jobs: splitting, selection, the result and its saving."""
