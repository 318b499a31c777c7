"""Algorithms that learn from a fixed log."""
