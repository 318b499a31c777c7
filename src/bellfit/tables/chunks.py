"""A table that may be too large to hold: a folder, a glob, a file or a frame, as chunks that are read one at a time."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from bellfit.base.errors import InputError
from bellfit.tables.cells import fold, narrowed
from bellfit.tables.contents import Contents
from bellfit.tables.encoding import as_utf8
from bellfit.tables.folders import Listing, list_files
from bellfit.tables.formats import is_rereadable, name_of, read_file, read_text, reading, scan_columns
from bellfit.tables.frames import UNNAMED, frame_of
from bellfit.tables.table import InputTable, Source, listed, read_table, table_of

PART_ROWS = 100_000  # Structure is chosen on one part, so this trades the time of that against its detail.
PART_CELLS = 8_000_000
MIN_PARTS = 5  # A table of no more parts than this is read whole.

_BLOCK = 2**24  # bytes of text in a chunk
_TOP = 2**20  # bytes that hold the header and a row
_ORIGIN = " origin"  # No user's column begins with a space.
_LINE = " line"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows from anywhere in a table, each with the number of its chunk and its line there."""

    frame: pl.DataFrame
    name: str  # of a file that has these columns
    separator: str | None
    is_workbook: bool = False

    @classmethod
    def stacked(cls, many: Sequence["Rows"]) -> "Rows":
        first = many[0]
        for other in many:
            first.refuse_other_columns(other)
        frames = [one.frame for one in many if one.frame.height] or [first.frame]
        separator = next((one.separator for one in many if one.separator), None)
        return cls(stack_frames(frames, first.name), first.name, separator, any(one.is_workbook for one in many))

    def refuse_other_columns(self, other: "Rows") -> None:
        odd = sorted(set(self.frame.columns) ^ set(other.frame.columns))
        if (odd := [name for name in odd if not name.startswith(UNNAMED)]) and other.name != self.name:
            raise InputError(
                f"Only one of {self.name} and {other.name} has the column {listed(odd)}. Give every file the same "
                "columns, or name the table's files with a glob such as 'part-*'."
            )

    def table(self, name: str, origins: Sequence[str]) -> InputTable:
        origin = self.frame.get_column(_ORIGIN)
        line = self.frame.get_column(_LINE)

        def place(row: int) -> str:
            return f"{origins[origin[row]]} {line[row]}"

        frame = self.frame.select(pl.exclude(_ORIGIN, _LINE))
        return InputTable(frame, name, place, self.separator, is_workbook=self.is_workbook)


def stack_frames(frames: Sequence[pl.DataFrame], name: str) -> pl.DataFrame:
    """Stack frames whose types may differ. Beside integers or text, 1001.0 becomes 1001, so labels stay one."""
    typed = {column for frame in frames for column, kind in frame.schema.items() if kind in (pl.Int64, pl.String)}
    frames = [
        frame.with_columns(narrowed(column) for column in frame if column.name in typed and column.dtype.is_float())
        for frame in frames
    ]
    try:
        return pl.concat(frames, how="diagonal_relaxed", rechunk=True)
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"A column's type differs between {name} and the files beside it: {reason}.") from error


@dataclass(frozen=True, eq=False)
class Chunk:
    name: str
    load: Callable[[], Contents]
    rows: int  # at most
    width: int
    unit: str = "row"
    above: int = 0  # rows or lines of the file that `load` skips
    partition: tuple[tuple[str, str], ...] = ()  # from folders such as region=north
    is_last: bool = True  # of its file
    held: Contents | None = None  # what `load` returns, where that is in memory already

    @property
    def origin(self) -> str:
        return f"{self.name}, {self.unit}"

    def contents(self) -> Contents:
        contents = self.held or self.load()
        present = set(map(fold, contents.frame.columns))
        keys = [
            pl.lit(None if text == _NO_PARTITION else text, pl.String).alias(key)
            for key, text in self.partition
            if fold(key) not in present
        ]
        return replace(contents, frame=contents.frame.with_columns(keys)) if keys else contents

    def read(self, number: int) -> Rows:
        return self.numbered(table_of(self.contents(), self.name), number)

    def numbered(self, table: InputTable, number: int) -> Rows:
        lines = np.arange(1, table.rows + 1) if table.lines is None else table.lines
        frame = table.frame.with_columns(
            pl.col(pl.Enum).cast(pl.Categorical),
            pl.Series(_ORIGIN, np.full(table.rows, number), pl.Int32),
            pl.Series(_LINE, lines + self.above, pl.Int64),
        )
        return Rows(frame, self.name, table.separator, table.is_workbook)


@dataclass(frozen=True, eq=False)
class Chunks:
    name: str
    chunks: list[Chunk]
    notes: tuple[str, ...] = ()  # on the files that are left out

    @property
    def origins(self) -> list[str]:
        return [chunk.origin for chunk in self.chunks]

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)

    @property
    def part_rows(self) -> int:
        return _part_rows(max(chunk.width for chunk in self.chunks))

    def table(self, max_chunks: int | None = None) -> InputTable:
        """Read all of the table, or its first chunks."""
        rows = [chunk.read(number) for number, chunk in enumerate(self.chunks[:max_chunks])]
        return replace(Rows.stacked(rows).table(self.name, self.origins), notes=self.notes)


def _part_rows(width: int) -> int:
    return min(PART_ROWS, PART_CELLS // max(1, width))


def open_table(source: Source, header: Sequence[str] = (), sheet: str | int | None = None) -> InputTable | Chunks:
    """Read a table of ordinary size, from one file or many. Of a large one, only find the chunks."""
    if isinstance(source, InputTable | Chunks):
        return source
    if not isinstance(source, str | os.PathLike):
        frame = frame_of(source, "the table")
        found = Chunks("the table", list(_slices("the table", frame)))
        return found if _is_large(found) else read_table(frame, sheet=sheet)
    listing = list_files(source)
    is_single = listing.files == [Path(source)]
    if is_single and (sheet is not None or not is_rereadable(listing.files[0])):
        return read_table(source, header=header, sheet=sheet)
    chunks = []
    rows = 0
    for chunk in iter_chunks(listing, header, sheet):
        rows += chunk.rows
        chunks.append(chunk if rows <= MIN_PARTS * _part_rows(chunk.width) else replace(chunk, held=None))
    found = Chunks(os.fspath(source), chunks, listing.notes)
    if _is_large(found):
        return replace(found, chunks=[replace(chunk, held=None) for chunk in chunks])
    if not is_single:
        return found.table()
    return table_of(chunks[0].held, found.name) if chunks[0].held else read_table(source, header=header)


def read_whole(source: Source, header: Sequence[str] = (), sheet: str | int | None = None) -> InputTable:
    """Read a table into memory, be it a frame, a file, a folder or a glob."""
    if not isinstance(source, str | os.PathLike) or list_files(source).files == [Path(source)]:
        return read_table(source, header=header, sheet=sheet)
    table = open_table(source, header, sheet)
    return table.table() if isinstance(table, Chunks) else table


def iter_chunks(listing: Listing, header: Sequence[str], sheet: str | int | None) -> Iterator[Chunk]:
    """Yield the chunks of each file in turn."""
    for file in listing.files:
        with reading(file):
            chunks = list(_cut(file, header)) if is_rereadable(file) else []
        if not chunks:  # A packed file or a workbook shows its size only once it is read.
            contents = read_file(file, header, sheet)
            load = partial(read_file, file.absolute(), header, sheet)
            chunks = [Chunk(name_of(file), load, *contents.frame.shape, contents.unit, held=contents)]
        for chunk in chunks:
            yield replace(chunk, partition=listing.partition(file), is_last=chunk is chunks[-1])


def first_rows(table: InputTable | Chunks) -> InputTable:
    """Return enough of a table to show its columns."""
    return table.table(1) if isinstance(table, Chunks) else table


def _is_large(found: Chunks) -> bool:
    return found.rows > MIN_PARTS * found.part_rows


def _slices(name: str, frame: pl.DataFrame) -> Iterator[Chunk]:
    size = _part_rows(frame.width)
    for start in range(0, max(1, frame.height), size):
        rows = frame.slice(start, size)
        yield Chunk(name, partial(Contents, rows), *rows.shape, above=start)


def _cut(path: Path, header: Sequence[str]) -> Iterator[Chunk]:
    """Cut Parquet and Arrow by rows, and plain text by lines. Yield nothing for any other file."""
    if (columns := scan_columns(path)) is not None:
        rows = columns.select(pl.len()).collect().item()
        width = table_of(_stored_rows(path, 0, 1), str(path)).frame.width
        for start in range(0, max(1, rows), size := _part_rows(width)):
            load = partial(_stored_rows, path.absolute(), start, size)
            yield Chunk(str(path), load, min(size, rows - start), width, above=start)
    elif (size := path.stat().st_size) > _BLOCK:
        with path.open("rb") as file:
            top = file.read(_TOP)
        is_one_part = size <= 4 * _BLOCK and size * top.count(b"\n") <= 2 * PART_ROWS * len(top)
        if not is_one_part and b"\0" not in top and b"\n" in top and not top.lstrip().startswith(b"["):
            yield from _cut_text(path, header, top)


def _stored_rows(path: Path, start: int, count: int) -> Contents:
    with reading(path):
        if (columns := scan_columns(path)) is None:
            raise InputError(f"{path} was changed or removed while it was read. Run this again.")
        return Contents(columns.slice(start, count).collect())


def _cut_text(path: Path, header: Sequence[str], top: bytes) -> Iterator[Chunk]:
    first = read_text(as_utf8(top[: _whole_rows(top)], str(path)), str(path), header)
    if first.lines is None or not len(first.lines):
        return
    with path.open("rb") as file:
        heading = b"".join(islice(file, first.lines[0] - 1))
        above = 0
        while block := file.read(_BLOCK):
            start = file.tell() - len(block)
            size = _whole_rows(block) if len(block) == _BLOCK else len(block)
            lines = block.count(b"\n", 0, size) + (block[size - 1] != ord("\n"))
            load = partial(_text_rows, path.absolute(), header, heading, start, size, above)
            yield Chunk(str(path), load, lines, first.frame.width, "line", above)
            above += lines
            file.seek(start + size)


def _whole_rows(block: bytes) -> int:
    """Return the length up to the last line end that is outside quotation marks, or failing that the last of all."""
    end = last = block.rfind(b"\n")
    quotes = block.count(b'"', 0, end)
    while quotes % 2 and end > max(0, last - _TOP // 8):
        later = end
        end = block.rfind(b"\n", 0, later)
        quotes -= block.count(b'"', max(0, end), later)
    return (last if quotes % 2 or end < 0 else end) + 1 or len(block)


def _text_rows(path: Path, header: Sequence[str], heading: bytes, start: int, size: int, above: int) -> Contents:
    with reading(path), path.open("rb") as file:
        file.seek(start)
        try:
            return read_text(as_utf8(heading + file.read(size), str(path)), str(path), header)
        except InputError as error:  # The reader counts lines from the top of this chunk.
            message = re.sub(r"(?<=, line )\d+", lambda line: str(int(line[0]) + above), str(error), count=1)
            raise InputError(message) from error
