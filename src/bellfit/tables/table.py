"""Reading a table from a file or a frame, and writing one."""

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
from bellfit.tables.contents import Contents
from bellfit.tables.formats import name_of, read_file
from bellfit.tables.frames import UNNAMED, frame_of, plain_frame
from bellfit.tables.writing import write_table

Source = Any
"""A path, a Polars or pandas frame, a dict of columns, or an InputTable."""

Parsed = TypeVar("Parsed")

_SAMPLE = 10_000  # rows that show how numbers are written


def shown(cell: object) -> str:
    """Return a cell as a message quotes it."""
    text = str(cell)
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listed(names: Sequence[object]) -> str:
    return ", ".join(map(shown, names[:20])) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")


@dataclass(frozen=True)
class NumberFormat:
    """How a text file wrote its numbers."""

    decimal_mark: str
    separator: str | None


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
    is_workbook: bool = False
    is_plain: bool = False  # True where it is certain that no cell holds a comma
    expected_format: NumberFormat | None = None  # that of the log which this table follows
    notes: tuple[str, ...] = ()  # on what the reader left out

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

    def refuse_errors(self, *columns: str) -> None:
        """Refuse a spreadsheet's error cells. In text, #N/A is also how people write an empty cell."""
        pattern = cells.SPREADSHEET_ERROR + "|^#N/A$" * self.is_workbook
        for column in columns:
            text = self.frame.get_column(column)
            if (
                text.dtype == pl.String
                and text.str.starts_with("#").any()
                and (bad := text.str.contains(pattern)).any()
            ):
                row = bad.arg_true()[0]
                if text[row] == cells.UNCALCULATED:
                    raise InputError(
                        f"{self.place(row)}: column {shown(column)} holds a formula without a stored value. Open the "
                        "workbook in a spreadsheet, and save it there."
                    )
                self.refuse(row, column, "which is a spreadsheet's error. Correct the formula, or empty the cell.")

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

        if self.is_workbook:
            self.refuse_errors(*columns)
        return self.parse(parser, *columns).cast(pl.Float64).to_numpy()

    def flags(self, *columns: str, empty: bool = False) -> Bools:
        """Return booleans, with `empty` for an empty cell."""
        if self.is_workbook:
            self.refuse_errors(*columns)
        return self.parse(cells.as_flags, *columns).fill_null(empty).to_numpy()

    def labels(self, *columns: str, allow_empty: bool = False) -> pl.Series:
        """Return integers, floats or booleans where every cell is one, and else text. 007 stays text."""

        def parser(values: pl.Series) -> pl.Series:
            labels = cells.as_labels(values, self.decimal_mark, read_commas=self.separator not in (None, ","))
            if not allow_empty:
                cells.refuse_any(labels.is_null(), "where a label is needed. Fill it in, or remove the row.")
            return labels

        return self.parse(parser, *columns)

    def as_stored(self, column: str, labels: Sequence[Any], codes: Ints) -> list[Any]:
        """Return distinct labels as text where the user stored them so. `codes` gives each row's label, or -1."""
        stored = self.frame.get_column(column)
        if self.separator is not None or stored.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return list(map(cells.as_typed, labels))
        if not labels or isinstance(labels[0], str):
            return list(labels)
        found, rows = np.unique(codes, return_index=True)
        written = dict(zip(found.tolist(), _as_text(stored.gather(rows)), strict=True))
        return [written.get(code, str(label)) for code, label in enumerate(labels)]

    def decimal_mark(self, written: str) -> str | None:
        """Say how to read 1,234 or 1.234: as the log did, unless this table speaks against that."""
        own = self._own_decimal_mark(written)
        expected = self.expected_format
        if expected is None or own == expected.decimal_mark:
            return own
        is_saved_alike = self.separator == expected.separator
        if self._marks_shown == {own}:
            return None if is_saved_alike else own
        hint = {",": ".", ";": ","}.get(self.separator or "", expected.decimal_mark)
        return expected.decimal_mark if is_saved_alike or hint == expected.decimal_mark else None

    def _own_decimal_mark(self, written: str) -> str | None:
        if written == "." and self.separator in (None, ","):
            return "."
        marks = self._marks_shown
        if len(marks) == 1:
            return next(iter(marks))
        return "." if written == "." and self.separator != ";" else None  # Semicolons hint at decimal commas.

    def number_format(self, column: str) -> NumberFormat | None:
        """Return how a column of numbers is written, or None if that is the plain way."""
        text = self.frame.get_column(column)
        if text.dtype != pl.String or not (self.separator == ";" or self._may_use_commas):
            return None
        own = [mark for mark, count in cells.marks_shown(text.head(_SAMPLE)).items() if count]
        mark = own[0] if len(own) == 1 else self._own_decimal_mark("," if text.str.contains(",").any() else ".")
        return None if mark is None else NumberFormat(mark, self.separator)

    @cached_property
    def _may_use_commas(self) -> bool:
        if self.is_plain:
            return False
        return any(self.frame.head(_SAMPLE).select(pl.col(pl.String).str.contains(",", literal=True).any()).row(0))

    @cached_property
    def _marks_shown(self) -> set[str]:
        counts = [cells.marks_shown(column.head(_SAMPLE)) for column in self.frame if column.dtype == pl.String]
        return {mark for shown in counts for mark, count in shown.items() if count}

    def filter(self, keep: Bools) -> "InputTable":
        """Return the table of some rows, which keep their places."""
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        place = self.place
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
    """Read a file of any supported format, standard input as "-", a Polars or pandas frame, or a dict of columns.

    The header is the first line that names the columns in `header`, so a title may stand above it. Empty rows of a
    text file or a workbook are left out. Every row of a frame stays.
    """
    if isinstance(source, InputTable):
        return source
    if isinstance(source, str | os.PathLike):
        name = name_of(source)
        contents = read_file(Path(source), header, sheet)
    else:
        name = "the table"
        contents = Contents(frame_of(source, name))
    if contents.sheet is None and sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {shown(sheet)}. Leave out --sheet.")
    return table_of(contents, name)


def table_of(contents: Contents, name: str, *, keep_empty: bool = False) -> InputTable:
    if contents.sheet is not None:
        name = f"{name}, sheet {shown(contents.sheet)}"
    frame = plain_frame(contents.frame, name)
    lines = contents.lines
    unit = contents.unit
    if contents.is_padded and pl.String in frame.dtypes:
        frame = frame.with_columns(cells.stripped(pl.col(pl.String)).name.keep())
    if lines is None:
        return InputTable(frame, name, lambda row: f"{name}, row {row + 1}")
    frame = pl.DataFrame([column for column in frame if column.count() or not column.name.startswith(UNNAMED)])
    is_workbook = contents.sheet is not None
    is_plain = contents.separator == "," and not contents.is_padded
    table = InputTable(
        frame, name, lambda row: f"{name}, {unit} {lines[row]}", contents.separator, lines, is_workbook, is_plain
    )
    return table if keep_empty else table.without_empty_rows()


def table_bytes(frame: pl.DataFrame, path: PathLike | None = None) -> bytes:
    """Return the table in the format that the path's suffix names, or else as CSV."""
    write_table(file := io.BytesIO(), Path(path or ""), frame.schema, [frame])
    return file.getvalue()
