"""Reading a table from a file or a frame, and writing one."""

import gzip
import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.base.files import PathLike
from bellfit.tables import cells
from bellfit.tables.cells import fold
from bellfit.tables.formats import Contents, read_file
from bellfit.tables.frames import UNNAMED, frame_of, plain_frame

Source = Any
"""A path, a Polars or pandas frame, a dict of columns, or an InputTable."""

Parsed = TypeVar("Parsed")


def shown(cell: object) -> str:
    """Return a cell as a message quotes it."""
    text = str(cell)
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listed(names: Sequence[object]) -> str:
    return ", ".join(map(shown, names[:20])) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")


@dataclass(frozen=True, eq=False)
class InputTable:
    """A table, and the readers of its columns. Their errors name the file, the line, the column and the cell.

    A reader that is given several columns stacks them, one after the other, and reads them all in one way.
    """

    frame: pl.DataFrame  # Text has no padding. Every column of a CSV file is text.
    name: str
    place: Callable[[int], str]  # From a row's index to words such as "pumps.csv, line 42".
    separator: str | None = None  # None unless the table was delimited text
    lines: Ints | None = None  # each row's line in a text file, or row in a sheet

    @property
    def rows(self) -> int:
        return self.frame.height

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        for column in self.frame.columns:
            columns.setdefault(fold(column), []).append(column)
        return columns

    def find(self, name: str) -> str | None:
        """Return the column of this name, whatever its case and padding."""
        matches = self._by_folded_name.get(fold(name), [])
        if name in matches:
            return name
        if len(matches) > 1:
            raise InputError(f"{self.name}: {shown(name)} may mean any of the columns {listed(matches)}. Rename one.")
        return matches[0] if matches else None

    def require(self, name: str, mend: str = "Add it, or rename the column that holds it.") -> str:
        if (column := self.find(name)) is None:
            raise InputError(f"{self.name} has no column {shown(name)}, only {listed(self.frame.columns)}. {mend}")
        return column

    def prefixed(self, prefix: str) -> dict[str, str]:
        """Return the columns whose names begin with the prefix, by the rest of the name as it is written."""
        size = len(prefix)
        starts = ((column, column[:size].replace(" ", "_")) for column in self.frame.columns if len(column) > size)
        return {column[size:].strip(): column for column, start in starts if fold(start) == fold(prefix)}

    def refuse(self, row: int, column: str, complaint: str) -> NoReturn:
        """Raise, with a complaint that follows the cell, such as "which is negative. Correct it."."""
        cell = self.frame.get_column(column)[int(row)]
        holds = "nothing" if cell is None else shown(cell)
        raise InputError(f"{self.place(int(row))}: column {shown(column)} holds {holds}, {complaint}")

    def refuse_any(self, bad: Bools, column: str, complaint: str) -> None:
        if bad.any():
            self.refuse(int(bad.argmax()), column, complaint)

    def parse(self, parser: Callable[[pl.Series], Parsed], *columns: str) -> Parsed:
        """Run a parser from `cells` on the stacked columns."""
        parts = [self.frame.get_column(column) for column in columns]
        parts = [_as_text(part) if part.dtype in (pl.Categorical, pl.Enum) else part for part in parts]
        kinds = {part.dtype for part in parts if part.count()}
        common = kinds.pop() if len(kinds) == 1 else pl.Float64 if kinds == {pl.Int64, pl.Float64} else pl.String
        try:
            return parser(pl.concat([part.cast(common) for part in parts], rechunk=False))
        except cells.BadCell as bad:
            self.refuse(bad.row % self.rows, columns[bad.row // self.rows], bad.complaint)

    def numbers(self, *columns: str, allow_empty: bool = False) -> Floats:
        """Return finite float64 numbers, in an array that may be read-only. An empty cell, if allowed, is NaN."""

        def parser(values: pl.Series) -> pl.Series:
            numbers = cells.as_numbers(values, self.decimal_mark)
            if not allow_empty:
                cells.refuse_any(numbers.is_null(), "where a number is needed. Fill it in, or remove the row.")
            return numbers

        return self.parse(parser, *columns).cast(pl.Float64).to_numpy()

    def flags(self, *columns: str, empty: bool = False) -> Bools:
        """Return booleans, with `empty` for an empty cell."""
        return self.parse(cells.as_flags, *columns).fill_null(empty).to_numpy()

    def labels(self, *columns: str, allow_empty: bool = False) -> pl.Series:
        """Return integers, floats or booleans where every cell is one, and else text. 007 stays text."""

        def parser(values: pl.Series) -> pl.Series:
            labels = cells.as_labels(values, self.decimal_mark, read_commas=self.separator not in (None, ","))
            if not allow_empty:
                cells.refuse_any(labels.is_null(), "where a label is needed. Fill it in, or remove the row.")
            return labels

        return self.parse(parser, *columns)

    def decimal_mark(self, written: str) -> str | None:
        """Say how to read 1,234 or 1.234, by the table's other numbers."""
        if written == "." and self.separator in (None, ","):
            return "."
        marks = self._marks_shown
        if len(marks) == 1:
            return next(iter(marks))
        return "." if written == "." and self.separator != ";" else None  # Semicolons hint at decimal commas.

    @cached_property
    def _marks_shown(self) -> set[str]:
        counts = [cells.marks_shown(column.head(10_000)) for column in self.frame if column.dtype == pl.String]
        return {mark for shown in counts for mark, count in shown.items() if count}

    def filter(self, keep: Bools) -> "InputTable":
        """Return the table of some rows, which keep their places."""
        if keep.all():
            return self
        rows, place = np.flatnonzero(keep), self.place
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, frame=self.frame.filter(keep), place=lambda row: place(int(rows[row])), lines=lines)

    def without_empty_rows(self) -> "InputTable":
        if not self.frame.width or not all(column.has_nulls() or column.dtype.is_float() for column in self.frame):
            return self
        filled = np.zeros(self.rows, dtype=bool)
        for column in self.frame:
            filled |= (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null().to_numpy()
        return self.filter(filled)


def _as_text(categories: pl.Series) -> pl.Series:
    return pl.select(cells.stripped(pl.lit(categories.cast(pl.String)))).to_series().alias(categories.name)


def read_table(source: Source, *, header: Sequence[str] = (), sheet: str | int | None = None) -> InputTable:
    """Read CSV and its kin, gzip, Parquet, JSON Lines, a workbook, a Polars or pandas frame, or a dict of columns.

    The header is the first line that names the columns in `header`, so a title may stand above it. Empty rows of a
    text file or a workbook are left out. Every row of a frame stays.
    """
    if isinstance(source, InputTable):
        return source
    if isinstance(source, str | os.PathLike):
        name, contents = os.fspath(source), read_file(Path(source), header, sheet)
    else:
        name, contents = "the table", Contents(frame_of(source, "the table"))
    if contents.sheet is None and sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {shown(sheet)}. Leave out --sheet.")
    return table_of(contents, name)


def table_of(contents: Contents, name: str) -> InputTable:
    if contents.sheet is not None:
        name = f"{name}, sheet {shown(contents.sheet)}"
    frame, lines, unit = plain_frame(contents.frame, name), contents.lines, "row" if contents.sheet else "line"
    if contents.is_padded and pl.String in frame.dtypes:
        frame = frame.with_columns(cells.stripped(pl.col(pl.String)).name.keep())
    if lines is None:
        return InputTable(frame, name, lambda row: f"{name}, row {row + 1}")
    frame = pl.DataFrame([column for column in frame if column.count() or not column.name.startswith(UNNAMED)])
    table = InputTable(frame, name, lambda row: f"{name}, {unit} {lines[row]}", contents.separator, lines)
    return table.without_empty_rows()


def table_bytes(frame: pl.DataFrame, path: PathLike | None = None) -> bytes:
    """Return the table in the format that the path's suffix names: Parquet, JSON Lines, JSON, TSV or else CSV."""
    path = Path(path or "")
    match path.suffix.lower():
        case ".gz":
            return gzip.compress(table_bytes(frame, path.with_suffix("")), mtime=0)
        case ".parquet" | ".pq":
            frame.write_parquet(buffer := io.BytesIO())
            return buffer.getvalue()
        case ".jsonl" | ".ndjson":
            return frame.write_ndjson().encode()
        case ".json":
            return frame.write_json().encode()
        case ".xlsx" | ".xls" | ".ods":
            raise InputError(f"Cannot write {path} as a workbook. Name a .csv file, which spreadsheets open.")
        case suffix:
            names = _without_formulas(pl.Series(frame.columns, dtype=pl.String))
            safe = [_without_formulas(column).alias(name) for column, name in zip(frame, names, strict=True)]
            return pl.DataFrame(safe).write_csv(separator="\t" if suffix == ".tsv" else ",").encode()


def _without_formulas(column: pl.Series) -> pl.Series:
    """Put a quote before text that a spreadsheet would run. A signed number is no formula."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(r"^\s*[-+=@]") & ~text.str.contains(r"^[-+][\d.,]*([eE][-+]?\d+)?%?$")
    return ("'" + text).zip_with(is_formula.fill_null(False), text)
