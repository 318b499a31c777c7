"""Reading a sheet of a workbook."""

import io
import logging
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from bellfit.base.errors import InputError
from bellfit.tables.cells import UNCALCULATED, fold, narrowed
from bellfit.tables.contents import Contents
from bellfit.tables.frames import column_names
from bellfit.tables.header import HEADER_REACH, find_header
from bellfit.tables.packing import open_zip, read_member

_ERROR_CELL = re.compile(rb'(<(?:\w+:)?c\b[^<>]*\st=)"e"')
_FORMULA_CELL = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)c(?P<attributes>(?:\s[^<>]*)?)>\s*<(?P=prefix)f\b[^<>]*?(?:/>|>[^<]*</(?P=prefix)f>)\s*"
    rb"(?:<(?P=prefix)v\s*/>|<(?P=prefix)v>(?P<value>[^<]*)</(?P=prefix)v>)?\s*</(?P=prefix)c>"
)
_AWAITS_CALCULATION = re.compile(rb'fullCalcOnLoad="(1|true)"')

# fastexcel warns of every empty column, and Python prints a warning that no handler takes.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read_workbook(raw: bytes, name: str, header: Sequence[str], sheet: str | int | None) -> Contents:
    import fastexcel

    try:
        book = fastexcel.read_excel(_faults_as_text(raw, name) if raw.startswith(b"PK") else raw)
        tops = {}
        for title in _sheets_meant(book.sheet_names, sheet, name):
            top = book.load_sheet(title, header_row=None, skip_rows=0, n_rows=HEADER_REACH, dtypes="string")
            if top.width and top.height:
                tops[title] = [[cell or "" for cell in row] for row in pl.DataFrame(top).rows()]
        title, row = _find_table(tops, header, name)
        frame = _load(book, title, row)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {name} as a workbook: {reason}. Save it again as xlsx or CSV.") from error
    frame.columns = column_names(tops[title][row], name)
    return Contents(frame, np.arange(frame.height) + row + 2, sheet=title)


def _sheets_meant(titles: list[str], sheet: str | int | None, name: str) -> list[str]:
    if sheet is None:
        return titles
    meant = [title for title in titles if fold(title) == fold(str(sheet))]
    meant = meant or [title for number, title in enumerate(titles, 1) if str(number) == str(sheet)]
    if not meant:
        raise InputError(f'{name} has no sheet "{sheet}". Give --sheet one of {titles}, or its number from 1.')
    return meant


def _find_table(tops: dict[str, list[list[str]]], header: Sequence[str], name: str) -> tuple[str, int]:
    """Return the sheet that names the most of the header's columns, and the row that does."""
    if not tops:
        raise InputError(f"{name} is empty. Export the table again.")
    found = {title: find_header(rows, header) for title, rows in tops.items()}
    max_matches = max(matches for _, matches in found.values())
    best = [title for title, (_, matches) in found.items() if matches == max_matches]
    if len(best) > 1:
        raise InputError(f"{name} has several sheets that may hold the table: {best}. Choose one with --sheet.")
    return best[0], found[best[0]][0]


def _load(book: Any, title: str, row: int) -> pl.DataFrame:
    """Return the cells below the header. A workbook stores 1001 as a float, and a day as a moment."""
    frame = pl.DataFrame(book.load_sheet(title, header_row=row, schema_sample_rows=None))
    columns = [_as_shown(column) for column in frame]
    if any(column.has_nulls() and column.dtype != pl.String for column in columns):
        # Among numbers, fastexcel reads words such as None as empty.
        words = pl.DataFrame(book.load_sheet(title, header_row=row, dtypes="string"))
        for index, text in enumerate(words):
            if text.count() > (typed := columns[index]).count():
                columns[index] = _as_text(typed).fill_null(text)
    return pl.DataFrame(columns)


def _as_shown(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Datetime and (column.dt.truncate("1d") == column).all():
        return column.dt.date()
    return narrowed(column)


def _as_text(column: pl.Series) -> pl.Series:
    plain = column.dt.total_microseconds() / 1e6 if column.dtype == pl.Duration else column
    return plain.cast(pl.String).str.strip_suffix(".0")


def _faults_as_text(raw: bytes, name: str) -> bytes:
    """Retype error cells and formulas without a value as text. fastexcel would read them as empty, or as 0."""
    with open_zip(raw, name) as book:
        parts = {member: read_member(book, member, name) for member in book.namelist()}
    awaits = bool(_AWAITS_CALCULATION.search(parts.get("xl/workbook.xml", b"")))
    sheets = {member: _retyped(part, awaits) for member, part in parts.items() if "worksheets/" in member}
    if all(sheet == parts[member] for member, sheet in sheets.items()):
        return raw
    with zipfile.ZipFile(retyped := io.BytesIO(), "w") as book:
        for member, part in (parts | sheets).items():
            book.writestr(member, part)
    return retyped.getvalue()


def _retyped(sheet: bytes, awaits_calculation: bool) -> bytes:
    """A program that cannot calculate stores no value, or else 0 throughout and a request to calculate."""
    if b't="e"' in sheet:
        sheet = _ERROR_CELL.sub(rb'\1"str"', sheet)
    if not any(tag in sheet for tag in (b"<f>", b"<f ", b":f>", b":f ")):
        return sheet
    calculated = {_column_of(cell) for cell in _FORMULA_CELL.finditer(sheet) if cell["value"] != b"0"}

    def marked(cell: re.Match[bytes]) -> bytes:
        has_value = cell["value"] or (b't="str"' in cell["attributes"] and b"<%bv" % cell["prefix"] in cell[0])
        if has_value and (not awaits_calculation or _column_of(cell) in calculated):
            return cell[0]
        attributes = re.sub(rb'\st="\w*"', b"", cell["attributes"])
        fields = {b"p": cell["prefix"], b"a": attributes, b"v": UNCALCULATED.encode()}
        return b'<%(p)bc%(a)b t="str"><%(p)bv>%(v)b</%(p)bv></%(p)bc>' % fields

    return _FORMULA_CELL.sub(marked, sheet)


def _column_of(cell: re.Match[bytes]) -> bytes | None:
    place = re.search(rb'\sr="([A-Z]+)', cell["attributes"])
    return place[1] if place else None
