"""LSTD on a basis that grows wherever the Bellman equation, or its dual, fails a test."""
