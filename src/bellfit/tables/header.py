"""Finding the row that names the columns, below any title."""

import re
from collections.abc import Iterable, Sequence

from bellfit.tables.cells import fold

HEADER_REACH = 100  # rows

_NUMBER = re.compile(r"[-\d.]+")


def find_header(rows: Iterable[Sequence[str]], header: Sequence[str]) -> tuple[int, int]:
    """Return the first row that names the most of the header's columns, and how many it names.

    If none names any, return the first row that is more than a title.
    """
    wanted = {fold(name) for name in header}
    named = [[cell for written in row if (cell := written.strip().strip('"'))] for row in rows]
    spellings = {cell for cell in set().union(*named) if cell in wanted or not _NUMBER.fullmatch(cell)}
    names = {cell: name for cell in spellings if (name := fold(cell)) in wanted}
    matches = [len({names[cell] for cell in names.keys() & row}) for row in named]
    scores = matches if any(matches) else [min(len(row), 2) for row in named]
    return scores.index(max(scores)), max(matches)
