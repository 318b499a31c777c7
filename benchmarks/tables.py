"""Printing a benchmark's results as Markdown tables."""


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_table(header, rows):
    print_header(*header)
    for row in rows:
        print_row(*row)
    print()
