"""A table that may be too large to hold: a folder, a glob, a file or a frame, as chunks that are read one at a time."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from bellfit.base.errors import InputError
from bellfit.tables.formats import Contents, as_utf8, read_file, read_text, reading
from bellfit.tables.frames import UNNAMED, frame_of
from bellfit.tables.table import InputTable, Source, listed, read_table, table_of

PART_ROWS = 100_000  # Structure is chosen on one part, so this trades the time of that against its detail.
PART_CELLS = 8_000_000
MIN_PARTS = 5  # A table of no more parts than this is read whole.

_BLOCK = 2**24  # bytes of text in a chunk
_TOP = 2**20  # bytes that hold the header and a row
_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson", ".gz")
_ORIGIN, _LINE = " origin", " line"  # No user's column begins with a space.
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows from anywhere in a table, each with the number of its chunk and its line there."""

    frame: pl.DataFrame
    name: str  # of a file that has these columns
    separator: str | None

    @classmethod
    def stacked(cls, many: Sequence["Rows"]) -> "Rows":
        first = many[0]
        for other in many:
            odd = sorted(set(first.frame.columns) ^ set(other.frame.columns))
            if (odd := [name for name in odd if not name.startswith(UNNAMED)]) and other.name != first.name:
                raise InputError(
                    f"Only one of {first.name} and {other.name} has the column {listed(odd)}. Give every file of the "
                    "log the same columns."
                )
        frames = [one.frame for one in many if one.frame.height] or [first.frame]
        separator = next((one.separator for one in many if one.separator), None)
        try:
            return cls(pl.concat(frames, how="diagonal_relaxed", rechunk=True), first.name, separator)
        except pl.exceptions.PolarsError as error:
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"A column's type differs between {first.name} and the files beside it: {reason}."
            ) from error

    def table(self, name: str, origins: Sequence[str]) -> InputTable:
        origin, line = self.frame.get_column(_ORIGIN), self.frame.get_column(_LINE)
        frame = self.frame.select(pl.exclude(_ORIGIN, _LINE))
        return InputTable(frame, name, lambda row: f"{origins[origin[row]]} {line[row]}", self.separator)


@dataclass(frozen=True, eq=False)
class Chunk:
    name: str
    load: Callable[[], Contents]
    rows: int  # at most
    width: int
    unit: str = "row"
    above: int = 0  # rows or lines of the file that `load` skips
    partition: tuple[tuple[str, str], ...] = ()  # from folders such as region=north

    def read(self, number: int) -> Rows:
        table = table_of(self.load(), self.name)
        lines = np.arange(1, table.rows + 1) if table.lines is None else table.lines
        keys = {key: None if text == _NO_PARTITION else text for key, text in self.partition if not table.find(key)}
        frame = table.frame.with_columns(
            pl.col(pl.Enum).cast(pl.Categorical),
            *(pl.lit(text, pl.String).alias(key) for key, text in keys.items()),
            pl.lit(number, pl.Int32).alias(_ORIGIN),
            pl.Series(_LINE, lines + self.above, pl.Int64),
        )
        return Rows(frame, self.name, table.separator)


@dataclass(frozen=True, eq=False)
class Chunks:
    name: str
    chunks: list[Chunk]

    @property
    def origins(self) -> list[str]:
        return [f"{chunk.name}, {chunk.unit}" for chunk in self.chunks]

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)

    @property
    def part_rows(self) -> int:
        return _part_rows(max(chunk.width for chunk in self.chunks))

    def table(self, max_chunks: int | None = None) -> InputTable:
        """Read all of the table, or its first chunks."""
        rows = [chunk.read(number) for number, chunk in enumerate(self.chunks[:max_chunks])]
        return Rows.stacked(rows).table(self.name, self.origins)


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
    name, files = os.fspath(source), files_of(source)
    is_single = files == [Path(source)]
    if is_single and (sheet is not None or not files[0].is_file()):
        return read_table(source, header=header, sheet=sheet)
    chunks = []
    for file in files:
        with reading(file):
            own = list(_cut(file, header))
        if not own:  # A packed file or a workbook shows its size only once it is read.
            contents = read_file(file, header, sheet)
            if is_single and contents.frame.height <= MIN_PARTS * _part_rows(contents.frame.width):
                return table_of(contents, name)
            load = partial(read_file, file.absolute(), header, sheet)
            unit = "row" if contents.sheet or contents.lines is None else "line"
            own = [Chunk(str(file), load, *contents.frame.shape, unit)]
        folders = file.parent.parts[len(Path(re.split(r"[^/]*[*?\[]", name)[0]).parts) :]
        partition = tuple((key, unquote(text)) for key, _, text in (part.partition("=") for part in folders) if text)
        chunks += [replace(chunk, partition=partition) for chunk in own]
    found = Chunks(name, chunks)
    return found if _is_large(found) else read_table(source, header=header) if is_single else found.table()


def first_rows(table: InputTable | Chunks) -> InputTable:
    """Return enough of a table to show its columns."""
    return table.table(1) if isinstance(table, Chunks) else table


def _is_large(found: Chunks) -> bool:
    return found.rows > MIN_PARTS * found.part_rows


def files_of(source: str | os.PathLike[str]) -> list[Path]:
    """Return the tables below a folder or the files that a glob matches, with part-2 before part-10."""
    path = Path(source)
    if path.is_dir():
        found = [file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES]
        found = [file for file in found if not any(part[0] in "._" for part in file.relative_to(path).parts)]
    elif os.path.lexists(path) or not re.search(r"[*?\[]", str(path)):
        return [path]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 (the pattern may be absolute)
    if not (found := [file for file in found if file.is_file()]):
        raise InputError(f"{path} holds no Parquet, CSV or JSON Lines file. Check the name.")
    return sorted(found, key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(file)), file))


def _slices(name: str, frame: pl.DataFrame) -> Iterator[Chunk]:
    size = _part_rows(frame.width)
    for start in range(0, max(1, frame.height), size):
        rows = frame.slice(start, size)
        yield Chunk(name, partial(Contents, rows), *rows.shape, above=start)


def _cut(path: Path, header: Sequence[str]) -> Iterator[Chunk]:
    """Cut Parquet by rows and plain text by lines. Yield nothing for any other file."""
    with path.open("rb") as file:
        top = file.read(_TOP)
    if top.startswith(b"PAR1"):
        rows = pl.scan_parquet(path.absolute(), glob=False).select(pl.len()).collect().item()
        width = table_of(_parquet_rows(path, 0, 1), str(path)).frame.width
        for start in range(0, max(1, rows), size := _part_rows(width)):
            load = partial(_parquet_rows, path.absolute(), start, size)
            yield Chunk(str(path), load, min(size, rows - start), width, above=start)
    elif path.stat().st_size > _BLOCK and b"\0" not in top and b"\n" in top and not top.lstrip().startswith(b"["):
        yield from _cut_text(path, header, top)


def _parquet_rows(path: Path, start: int, count: int) -> Contents:
    with reading(path):
        return Contents(pl.scan_parquet(path.absolute(), glob=False).slice(start, count).collect())


def _cut_text(path: Path, header: Sequence[str], top: bytes) -> Iterator[Chunk]:
    first = read_text(as_utf8(top[: _whole_rows(top)], path), path, header)
    if first.lines is None or not len(first.lines):
        return
    with path.open("rb") as file:
        heading, above = b"".join(islice(file, first.lines[0] - 1)), 0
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
        end, later = block.rfind(b"\n", 0, end), end
        quotes -= block.count(b'"', max(0, end), later)
    return (last if quotes % 2 or end < 0 else end) + 1 or len(block)


def _text_rows(path: Path, header: Sequence[str], heading: bytes, start: int, size: int, above: int) -> Contents:
    with reading(path), path.open("rb") as file:
        file.seek(start)
        try:
            return read_text(as_utf8(heading + file.read(size), path), path, header)
        except InputError as error:  # The reader counts lines from the top of this chunk.
            message = re.sub(r"(?<=, line )\d+", lambda line: str(int(line[0]) + above), str(error), count=1)
            raise InputError(message) from error
