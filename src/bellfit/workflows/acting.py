"""A saved policy's decisions for a table of states, which is taken a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from bellfit.base.cluster import Workers
from bellfit.policies.policy import Policy
from bellfit.tables.cells import fold
from bellfit.tables.chunks import Chunk, Rows, iter_chunks, stack_frames
from bellfit.tables.contents import Contents
from bellfit.tables.folders import Listing
from bellfit.tables.frames import plain_frame
from bellfit.tables.table import table_of
from bellfit.tables.writing import can_hold, format_of, write_table


@dataclass(frozen=True, eq=False)
class Decided:
    rows: pl.DataFrame  # as the file holds them
    added: pl.DataFrame  # the columns action and covered, and the values if they were asked for


@dataclass(frozen=True, eq=False)
class Decisions:
    name: str
    chunks: Callable[[], Iterator[Decided]]

    def added(self) -> Iterator[pl.DataFrame]:
        return (chunk.added for chunk in self.chunks())

    def write(self, file: IO[bytes], path: Path) -> None:
        """Write the rows with the new columns, in the format that the path names, or else as CSV."""

        def frames() -> Iterator[pl.DataFrame]:
            return (_joined(chunk, format_of(path)) for chunk in self.chunks())

        # Files may differ in a column's type, and the output has one.
        shapes = [frame.clear() for frame in frames()]
        shape = pl.DataFrame(schema=stack_frames(shapes, self.name).schema)
        write_table(file, path, shape.schema, (_shaped(frame, shape, self.name) for frame in frames()))


def decide(policy: Policy, listing: Listing, sheet: str | None = None, values: bool = False) -> Decisions:
    """Act on each row. All are decided before any is written, and those of a large table wait in a temporary file."""
    chunks = iter_chunks(listing, policy.row_schema.header, sheet)
    batches = iter([list(chunks)]) if _needs_whole_episodes(policy) else ([chunk] for chunk in chunks)
    decided = _decide_batches(policy, batches, values)
    first = list(islice(decided, 2))
    if len(first) == 1:
        return Decisions(str(listing.root), lambda: iter(first))
    workers = Workers()
    kept = workers.keep(lambda chunk: chunk, chain(first, decided))
    return Decisions(str(listing.root), lambda: workers.map(lambda chunk: chunk, kept))


def _needs_whole_episodes(policy: Policy) -> bool:
    """Whether a row's action may depend on other rows, which may lie in any chunk."""
    return policy.schema.counted_by is not None or bool(policy.history_columns)


def _decide_batches(policy: Policy, batches: Iterator[Sequence[Chunk]], values: bool) -> Iterator[Decided]:
    first = None
    for batch in batches:
        contents = [_without_rows_below(chunk) for chunk in batch]
        rows = Rows.stacked(
            [
                chunk.numbered(table_of(own, chunk.name, keep_empty=True), number)
                for number, (chunk, own) in enumerate(zip(batch, contents, strict=True))
            ]
        )
        first = first or replace(rows, frame=rows.frame.clear())
        first.refuse_other_columns(rows)
        states, allowed = policy.encode(rows.table(rows.name, [chunk.origin for chunk in batch]))
        chosen = policy.choose(states, allowed)
        labels = pl.Series(policy.actions, strict=False).gather(chosen)
        added = pl.DataFrame({"action": labels, "covered": policy.covers(states, chosen)})
        if values:
            names = [f"value_{label}" for label in policy.actions]
            q = policy.action_values(states)
            q = q if allowed is None else np.where(allowed, q, np.nan)  # No log shows what a ruled-out action earns.
            added = added.hstack(pl.DataFrame(q, schema=names, orient="row").fill_nan(None))
        yield Decided(stack_frames([own.frame for own in contents], rows.name), added)


def _without_rows_below(chunk: Chunk) -> Contents:
    """An empty row is a state like any other, but for those that spreadsheets leave below a table."""
    contents = chunk.contents()
    if not (chunk.is_last and (contents.separator or contents.sheet) and contents.frame.width > 1):
        return contents
    own = contents.frame.drop((key for key, _ in chunk.partition), strict=False)
    filled = own.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    rows = filled[-1] + 1 if len(filled) else 0
    lines = None if contents.lines is None else contents.lines[:rows]
    return replace(contents, frame=contents.frame.head(rows), lines=lines)


def _joined(chunk: Decided, suffix: str) -> pl.DataFrame:
    columns = [flat for column in chunk.rows for flat in _flattened(column, suffix)]
    taken = {fold(column.name) for column in columns}
    return pl.DataFrame([*columns, *(column.alias(_free_name(column.name, taken)) for column in chunk.added)])


def _shaped(frame: pl.DataFrame, shape: pl.DataFrame, name: str) -> pl.DataFrame:
    return frame if frame.schema == shape.schema else stack_frames([shape, frame], name).cast(shape.schema)


def _flattened(column: pl.Series, suffix: str) -> list[pl.Series]:
    """Spread or spell out what the format cannot hold."""
    return [column] if can_hold(suffix, column.dtype) else plain_frame(column.to_frame(), "the table").get_columns()


def _free_name(name: str, taken: set[str]) -> str:
    names = chain([name, f"recommended_{name}"], (f"recommended_{name}_{number}" for number in count(2)))
    return next(free for free in names if fold(free) not in taken)
