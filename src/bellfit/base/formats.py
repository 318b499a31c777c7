"""From a file of any supported format to a frame, with the place of each row in the file."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from bellfit.base.arrays import Ints
from bellfit.base.cells import fold
from bellfit.base.errors import InputError, LimitError
from bellfit.base.frames import column_names, column_of

MAX_UNPACKED_BYTES = 2**32
_HEADER_REACH = 100  # lines
_SEPARATORS = ",;\t|"
_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


@dataclass(frozen=True, eq=False)
class Contents:
    frame: pl.DataFrame
    lines: Ints | None = None  # each row's line in the file, or row in the sheet, from 1
    separator: str | None = None  # of delimited text, in which cells have no types
    sheet: str | None = None


def read_file(path: Path, header: Sequence[str], sheet: str | int | None) -> Contents:
    """Read a file by its first bytes, whatever its name says."""
    try:
        with path.open("rb") as file:
            if file.peek(4).startswith(b"PAR1") and path.is_file():
                return Contents(pl.read_parquet(path.absolute(), glob=False))
            raw = _unpacked(file, path) if file.peek(2).startswith(b"\x1f\x8b") else file.read()
        if raw.startswith(b"PAR1"):
            return Contents(pl.read_parquet(raw))
        if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _read_workbook(raw, path, header, sheet)
        text = _decoded(raw, path)
        del raw
        return _read_json(text, path) if re.match(r'\s*(\[\s*)?\{\s*"', text) else _read_delimited(text, path, header)
    except (OSError, EOFError, zlib.error, *_UNREADABLE) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(
            f"Cannot read {path}: {reason}. Check the name, and that the file is a whole table."
        ) from error


def _unpacked(file: io.BufferedReader, path: Path) -> bytes:
    unpacked = io.BytesIO()
    with gzip.open(file) as stream:
        while chunk := stream.read(2**24):
            if unpacked.write(chunk) and unpacked.tell() > MAX_UNPACKED_BYTES:
                raise LimitError(f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Save it as Parquet.")
    return unpacked.getvalue()


def _decoded(raw: bytes, path: Path) -> str:
    import chardet

    if not raw.strip():
        raise InputError(f"{path} is empty. Export the table again.")
    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    encoding = chardet.detect(raw.replace(b"\0 ", b" "), max_bytes=len(raw), include_encodings=encodings)["encoding"]
    try:
        return io.TextIOWrapper(io.BytesIO(raw), encoding or "utf-8").read().replace("\0", "")
    except UnicodeError as error:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.") from error


def _find_header(rows: Iterable[Sequence[str]], header: Sequence[str]) -> tuple[int, int]:
    """Return the first row that names the most of the header's columns, and how many. Failing that, pass titles over."""
    wanted = {fold(name) for name in header}
    cells = [{fold(cell.strip().strip('"')) for cell in row} - {""} for row in rows]
    scores = [(len(wanted & row), len(row) > 0 and not wanted & row and min(len(row), 2)) for row in cells]
    best = scores.index(max(scores))
    return best, scores[best][0]


def _read_delimited(text: str, path: Path, header: Sequence[str]) -> Contents:
    import clevercsv

    top = text[: 2**22].split("\n", _HEADER_REACH)[:_HEADER_REACH]
    skipped, _ = _find_header((re.split(f"[{_SEPARATORS}]", line) for line in top), header)
    marks = [mark for mark in _SEPARATORS if mark in top[skipped]]
    sample = "\n".join(line[:2000] for line in top[skipped : skipped + 10])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=marks) if len(marks) > 1 else None
    # One column has no separator, and its commas are decimal marks.
    separator = (dialect and dialect.delimiter) or max(marks, key=top[skipped].count, default="\t")

    body = io.StringIO(text[sum(len(line) + 1 for line in top[:skipped]) :])
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
    try:
        written = next(reader, [])
        names = column_names(written, str(path))
        rest, first = body.read().rstrip("\n"), skipped + reader.line_num + 1
        del body
        if not names:
            raise InputError(f"{path} is empty. Export the table again.")
        lines = np.arange(first, first + rest.count("\n") + 1)
        if '"' in rest or rest.count(separator) != (len(names) - 1) * len(lines):
            rest, lines = _regular(rest, separator, written, first, path)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. Look for a quotation mark that is never closed.") from error
    schema = dict.fromkeys(names, pl.String)
    if not rest:
        return Contents(pl.DataFrame(schema=schema), lines[:0], separator)
    frame = pl.read_csv((rest + "\n").encode(), has_header=False, separator=separator, schema=schema)
    return Contents(frame, lines, separator)


def _regular(text: str, separator: str, header: list[str], first: int, path: Path) -> tuple[str, Ints]:
    """Rewrite rows to one width and strict quoting, and number them. Polars names no line, and pads a short row."""
    width, lines, regular = len(header), [], io.StringIO()
    named = max((index + 1 for index, name in enumerate(header) if name.strip()), default=width)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    writer = csv.writer(regular, delimiter=separator, lineterminator="\n")
    line = first
    for row in reader:
        start, line = line, first + reader.line_num
        if len(row) != width:
            if not "".join(row).strip() or (len(row) < named and row[0].startswith(("#", "```"))):
                continue
            if len(row) < named or "".join(row[width:]).strip():
                raise InputError(
                    f"{path}, line {start}: the header has {width} cells and this row has {len(row)}. Complete or "
                    f"remove the row, and put any cell that holds {separator!r} in quotation marks."
                )
            row = (row + [""] * width)[:width]
        if line > start + 1 and any(cell.count(separator) >= width > 1 and "\n" in cell for cell in row):
            raise InputError(f"{path}, line {start}: a quotation mark opens a cell that takes in whole rows. Close it.")
        writer.writerow(row)
        lines.append(start)
    return regular.getvalue().removesuffix("\n"), np.array(lines, dtype=np.int64)


def _read_json(text: str, path: Path) -> Contents:
    """Read JSON Lines, or one array of records. Python's parser takes NaN, which Python also writes."""
    is_array = text.lstrip().startswith("[")
    numbered = [(1, text)] if is_array else [item for item in enumerate(text.split("\n"), 1) if item[1].strip()]
    records = []
    for line, document in numbered:
        try:
            parsed = json.loads(document)
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            raise InputError(f"{path}, line {line} is not JSON. Write one whole object a line.") from error
        records += parsed if is_array else [parsed]
        if not all(isinstance(record, dict) for record in (parsed if is_array else [parsed])):
            raise InputError(f"{path}, line {line} holds a value that is not an object. Write one object a row.")
    keys = list(dict.fromkeys(key for record in records for key in record))
    columns = zip(column_names(keys, str(path)), keys, strict=True)
    frame = pl.DataFrame([column_of(name, [record.get(key) for record in records]) for name, key in columns])
    return Contents(frame, None if is_array else np.array([line for line, _ in numbered]))


def _read_workbook(raw: bytes, path: Path, header: Sequence[str], sheet: str | int | None) -> Contents:
    import fastexcel

    try:
        book = fastexcel.read_excel(raw)
        tops = {}
        for name in _sheets_meant(book.sheet_names, sheet, path):
            top = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=_HEADER_REACH, dtypes="string")
            if top.width and top.height:
                tops[name] = [[cell or "" for cell in row] for row in pl.DataFrame(top).rows()]
        found = {name: _find_header(rows, header) for name, rows in tops.items()}
        best = [name for name in found if found[name][1] == max(matches for _, matches in found.values())]
        if not best:
            raise InputError(f"{path} is empty. Export the table again.")
        if len(best) > 1:
            raise InputError(f"{path} has several sheets that may hold the table: {best}. Choose one with --sheet.")
        name, row = best[0], found[best[0]][0]
        frame = pl.DataFrame(book.load_sheet(name, header_row=row, schema_sample_rows=None))
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path} as a workbook: {reason}. Save it again as xlsx or CSV.") from error
    frame.columns = column_names(tops[name][row], str(path))
    return Contents(frame, np.arange(frame.height) + row + 2, sheet=name)


def _sheets_meant(names: list[str], sheet: str | int | None, path: Path) -> list[str]:
    if sheet is None:
        return names
    meant = [name for name in names if fold(name) == fold(str(sheet))]
    meant = meant or [name for number, name in enumerate(names, 1) if str(number) == str(sheet)]
    if not meant:
        raise InputError(f'{path} has no sheet "{sheet}". Give --sheet one of {names}, or its number from 1.')
    return meant
