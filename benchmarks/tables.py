"""Printing a benchmark's results."""

from itertools import chain


def print_table(header, rows):
    """Print a Markdown table."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
