"""From a file of any supported format to a frame, with the place of each row in the file."""

import csv
import gzip
import io
import json
import logging
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from bellfit.base.arrays import Ints
from bellfit.base.errors import InputError, LimitError
from bellfit.tables.cells import fold
from bellfit.tables.frames import check_width, column_names, frame_of

if TYPE_CHECKING:
    from _csv import Reader

MAX_UNPACKED_BYTES = 2**32
_HEADER_REACH = 100  # lines
_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[-\d.]+")
_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_ERROR_CELL = re.compile(rb'(<(?:\w+:)?c\b[^<>]*\st=)"e"')

# fastexcel warns of every empty column, and Python prints a warning that no handler takes.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


@dataclass(frozen=True, eq=False)
class Contents:
    frame: pl.DataFrame
    lines: Ints | None = None  # each row's line in the file, or row in the sheet, from 1
    separator: str | None = None  # of delimited text, in which cells have no types
    sheet: str | None = None
    is_padded: bool = True  # False where it is certain that no cell needs stripping


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read into a message."""
    try:
        yield
    except (OSError, EOFError, zlib.error, *_UNREADABLE) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(
            f"Cannot read {path}: {reason}. Check the name, and that the file is a whole table."
        ) from error


def read_file(path: Path, header: Sequence[str], sheet: str | int | None) -> Contents:
    """Read a file by its first bytes, whatever its name says."""
    with reading(path):
        with path.open("rb") as file:
            if file.peek(4).startswith(b"PAR1") and path.is_file():
                return Contents(pl.read_parquet(path.absolute(), glob=False))
            raw = _unpacked(file, path) if file.peek(2).startswith(b"\x1f\x8b") else file.read()
        if raw.startswith(b"PAR1"):
            return Contents(pl.read_parquet(raw))
        if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _read_workbook(raw, path, header, sheet)
        text = as_utf8(raw, path)
        del raw
        return read_text(text, path, header)


def read_text(text: bytes, path: Path, header: Sequence[str]) -> Contents:
    is_json = re.match(rb'((#|//|```).*\n)*\s*(\[\s*)?\{\s*"', text)
    return _read_json(text, path) if is_json else _read_delimited(text, path, header)


def _unpacked(file: io.BufferedReader, path: Path) -> bytes:
    unpacked = io.BytesIO()
    with gzip.open(file) as stream:
        while chunk := stream.read(2**24):
            unpacked.write(chunk)
            if unpacked.tell() > MAX_UNPACKED_BYTES:
                raise LimitError(f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Save it as Parquet.")
    return unpacked.getvalue()


def as_utf8(raw: bytes, path: Path) -> bytes:
    """Return the text as UTF-8 with plain line ends, and without the NULs that fixed-width exports leave."""
    import chardet

    if not raw or raw.isspace():
        raise InputError(f"{path} is empty. Export the table again.")
    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    encoding = chardet.detect(raw, max_bytes=len(raw), include_encodings=encodings)["encoding"]
    try:
        text = raw.decode(encoding or "utf-8").encode()
    except UnicodeError as error:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.") from error
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    return text.replace(b"\0", b"")


def _find_header(rows: Iterable[Sequence[str]], header: Sequence[str]) -> tuple[int, int]:
    """Return the first row that names the most of the header's columns, and how many it names.

    If none names any, return the first row that is more than a title.
    """
    wanted = {fold(name) for name in header}
    named = [[cell for written in row if (cell := written.strip().strip('"'))] for row in rows]
    matches = [
        len(wanted & {fold(cell) for cell in row if cell in wanted or not _NUMBER.fullmatch(cell)}) for row in named
    ]
    scores = matches if any(matches) else [min(len(row), 2) for row in named]
    return scores.index(max(scores)), max(matches)


def _read_delimited(text: bytes, path: Path, header: Sequence[str]) -> Contents:
    top = [line.decode().removesuffix("\n") for line in islice(io.BytesIO(text), _HEADER_REACH)] or [""]
    skipped, _ = _find_header((re.split(f"[{_SEPARATORS}]", line) for line in top), header)
    separator = _find_separator(top[skipped:])
    body = io.BytesIO(text)
    reader = csv.reader(
        (line.decode() for line in islice(body, skipped, None)), delimiter=separator, skipinitialspace=True
    )
    try:
        written = next(reader, [])
        if not written:
            raise InputError(f"{path} is empty. Export the table again.")
        below = top[skipped + reader.line_num :][:3]
        are_numbered = len(below) > 1 and all(line.startswith(f'"{n}"{separator}') for n, line in enumerate(below, 1))
        if are_numbered and len(next(csv.reader(below, delimiter=separator))) == len(written) + 1:
            written = ["", *written]  # R's write.table gives the row names no header cell.
        schema = dict.fromkeys(column_names(written, str(path)), pl.String)
        above = skipped + reader.line_num
        if rows := _count_regular_rows(text, body.tell(), separator, len(written)):
            with suppress(pl.exceptions.PolarsError):  # A long row and a short one cancel out in the count.
                frame = pl.read_csv(text, has_header=False, skip_lines=above, separator=separator, schema=schema)
                if frame.height == rows:
                    is_padded = not text.isascii() or any(mark in text for mark in (b" ", b"\t", b'"'))
                    return Contents(frame, above + 1 + np.arange(rows), separator, is_padded=is_padded)
        text, lines = _made_regular(reader, skipped, written, path)
    except csv.Error as error:
        place = f"{path}, line {skipped + reader.line_num}"
        raise InputError(f"{place}: {error}. Look above it for a quotation mark that is never closed.") from error
    frame = pl.read_csv(text, has_header=False, schema=schema) if text else pl.DataFrame(schema=schema)
    return Contents(frame, lines, separator)


def _find_separator(lines: list[str]) -> str:
    """Return the separator of a header line. One column has none, and its commas are decimal marks."""
    marks = [mark for mark in _SEPARATORS if mark in lines[0]]
    if len(marks) > 1:
        import clevercsv

        dialect = clevercsv.Sniffer().sniff("\n".join(line[:2000] for line in lines[:10]), delimiters=marks)
        if dialect and dialect.delimiter in marks:
            return str(dialect.delimiter)
    return max(marks, key=lines[0].count, default="\t")


def _count_regular_rows(text: bytes, start: int, separator: str, width: int) -> int:
    """Return the number of lines from `start`, or 0 unless they are of full width and strictly quoted."""
    octets = np.frombuffer(text, dtype=np.uint8)
    rows = int(np.count_nonzero(octets[start:] == ord("\n"))) + (not text.endswith(b"\n") and start < len(text))
    if text.find(b'"', start) >= 0:
        quotes, edges = start + np.flatnonzero(octets[start:] == ord('"')), list(f'"\n{separator}'.encode())
        before, after = octets[quotes[::2] - 1], octets.take(quotes[1::2] + 1, mode="clip")
        if len(quotes) % 2 or not (np.isin(before, edges).all() and np.isin(after, edges).all()):
            return 0
    return rows if np.count_nonzero(octets[start:] == ord(separator)) == (width - 1) * rows else 0


def _made_regular(reader: "Reader", skipped: int, header: list[str], path: Path) -> tuple[bytes, Ints]:
    """Rewrite rows to one width and strict quoting, and number them. Polars names no line, and pads a short row."""
    width, separator, lines, regular = len(header), reader.dialect.delimiter, [], io.StringIO()
    named = max((index + 1 for index, name in enumerate(header) if name.strip()), default=width)
    writer = csv.writer(regular, lineterminator="\n")
    end = skipped + reader.line_num
    for row in reader:
        line, end = end + 1, skipped + reader.line_num
        if end > line and any("\n" in cell and cell.count(separator) >= width - 1 > 0 for cell in row):
            raise InputError(f"{path}, line {line}: a quotation mark opens a cell that takes in whole rows. Close it.")
        if len(row) != width:
            if not "".join(row).strip() or (len(row) < named and row[0].startswith(("#", "```"))):
                continue
            if len(row) < named or "".join(row[width:]).strip():
                raise InputError(
                    f"{path}, line {line}: the header has {width} cells and this row has {len(row)}. Complete or "
                    f"remove the row, and put any cell that holds {separator!r} in quotation marks."
                )
            row = (row + [""] * width)[:width]
        writer.writerow(row)
        lines.append(line)
    return regular.getvalue().encode(), np.array(lines, dtype=np.int64)


def _read_json(text: bytes, path: Path) -> Contents:
    """Read JSON Lines, or one array of records. Unlike Polars, Python takes NaN and names a faulty line."""
    is_array = text.lstrip().startswith(b"[")
    numbered = [(1, text)] if is_array else [item for item in enumerate(io.BytesIO(text), 1) if item[1].strip()]
    columns: defaultdict[str, list[object]] = defaultdict(list)
    rows = 0
    for line, document in numbered:
        try:
            parsed = json.loads(document.rstrip().decode())
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            raise InputError(f"{path}, line {line} is not JSON. Write one whole object a line.") from error
        for record in parsed if is_array else [parsed]:
            if not isinstance(record, dict):
                raise InputError(f"{path}, line {line} holds a value that is not an object. Write one object a row.")
            for key, value in record.items():
                if len(column := columns[key]) < rows:
                    column += [None] * (rows - len(column))
                    check_width(len(columns), str(path))
                column.append(value)
            rows += 1
    frame = frame_of({key: column + [None] * (rows - len(column)) for key, column in columns.items()}, str(path))
    return Contents(frame, None if is_array else np.array([line for line, _ in numbered]))


def _read_workbook(raw: bytes, path: Path, header: Sequence[str], sheet: str | int | None) -> Contents:
    import fastexcel

    try:
        book = fastexcel.read_excel(_errors_as_text(raw, path) if raw.startswith(b"PK") else raw)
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


def _errors_as_text(raw: bytes, path: Path) -> bytes:
    """Retype cells such as #DIV/0! as the text that they show. fastexcel would read them as empty."""
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as book:
            if sum(member.file_size for member in book.infolist()) > MAX_UNPACKED_BYTES:
                raise LimitError(f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Save it as Parquet.")
            parts = {name: book.read(name) for name in book.namelist()}
    except LimitError:
        raise
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it again as xlsx or CSV.") from error
    if not any(b't="e"' in part for part in parts.values()):
        return raw
    with zipfile.ZipFile(retyped := io.BytesIO(), "w") as book:
        for name, part in parts.items():
            book.writestr(name, _ERROR_CELL.sub(rb'\1"str"', part))
    return retyped.getvalue()


def _sheets_meant(names: list[str], sheet: str | int | None, path: Path) -> list[str]:
    if sheet is None:
        return names
    meant = [name for name in names if fold(name) == fold(str(sheet))]
    meant = meant or [name for number, name in enumerate(names, 1) if str(number) == str(sheet)]
    if not meant:
        raise InputError(f'{path} has no sheet "{sheet}". Give --sheet one of {names}, or its number from 1.')
    return meant
