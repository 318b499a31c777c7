"""A saved policy's decisions for a table of states."""

from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

import polars as pl

from bellfit.base.arrays import Bools
from bellfit.logs.schema import Label
from bellfit.policies.policy import Policy
from bellfit.tables.cells import fold
from bellfit.tables.formats import read_file
from bellfit.tables.frames import plain_frame
from bellfit.tables.table import read_table, table_bytes

_TYPED_FORMATS = (".parquet", ".pq", ".jsonl", ".ndjson", ".json")


@dataclass(frozen=True, eq=False)
class Decisions:
    rows: pl.DataFrame  # as the file holds them
    actions: list[Label]
    covered: Bools

    def to_bytes(self, path: Path | None) -> bytes:
        """Return the rows with the two new columns, in the format that the path names, or else as CSV."""
        rows = self.rows
        if path is None or path.suffix.lower() not in _TYPED_FORMATS:
            rows = pl.DataFrame([flat for column in rows for flat in _flattened(column)])
        actions = pl.Series(_free_name("action", "recommended_action", rows), self.actions, strict=False)
        covered = pl.Series(_free_name("covered", "recommended_covered", rows), self.covered)
        return table_bytes(rows.hstack([actions, covered]), path)


def decide(policy: Policy, path: Path, sheet: str | None = None) -> Decisions:
    """Act on each row of a file. Unlike `read_table`, this keeps padding, and empty rows above the last full one."""
    contents = read_file(path, policy.schema.header, sheet)
    if (contents.separator or contents.sheet) and contents.frame.width > 1:  # Spreadsheets leave such rows below.
        filled = contents.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
        contents = replace(contents, frame=contents.frame.head(filled[-1] + 1 if len(filled) else 0))
    lines, unit = contents.lines, "line" if contents.lines is not None and contents.sheet is None else "row"
    table = replace(
        read_table(contents.frame),
        name=str(path),
        place=lambda row: f"{path}, {unit} {row + 1 if lines is None else lines[row]}",
        separator=contents.separator,
    )
    states, allowed = policy.encode(table)
    chosen = policy.choose(states, allowed)
    return Decisions(contents.frame, policy.labels(chosen), policy.covers(states, chosen))


def _flattened(column: pl.Series) -> list[pl.Series]:
    """Spread or spell out what CSV cannot hold."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return plain_frame(column.to_frame(), "the table").get_columns()
    return [column]


def _free_name(first: str, second: str, rows: pl.DataFrame) -> str:
    taken = set(map(fold, rows.columns))
    return next(name for name in chain([first, second], (f"{second}_{n}" for n in count(2))) if name not in taken)
