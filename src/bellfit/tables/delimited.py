"""Reading CSV and its kin."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from bellfit.base.arrays import Ints
from bellfit.base.errors import InputError
from bellfit.tables.contents import Contents
from bellfit.tables.frames import column_names
from bellfit.tables.header import HEADER_REACH, find_header

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_SEPARATOR = re.compile(f"[{_SEPARATORS}]")
_WORD = re.compile(r'"[^"]*"|\S+')
_NUMBER = re.compile(r'[\s"]*[-+]?[\d.,]*\d[\s"]*')


def read_delimited(text: bytes, name: str, header: Sequence[str]) -> Contents:
    top = [line.decode().removesuffix("\n") for line in islice(io.BytesIO(text), HEADER_REACH)] or [""]
    skipped, separator = _find_layout(top, header)
    is_aligned = separator == " " and _is_aligned(top[skipped:])
    body = io.BytesIO(text)
    source = (line.decode() for line in islice(body, skipped, None))
    if is_aligned:
        source = (line.rstrip() + "\n" for line in source)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=is_aligned or separator != " ")
    try:
        written = next(reader, [])
        if not written:
            raise InputError(f"{name} is empty. Export the table again.")
        above = skipped + reader.line_num
        if _has_row_names(top[above : above + 3], separator, len(written)):
            written = ["", *written]
        schema = dict.fromkeys(column_names(written, name), pl.String)
        if not is_aligned and (rows := _count_regular_rows(text, body.tell(), separator, len(written))):
            with suppress(pl.exceptions.PolarsError):  # A long row and a short one cancel out in the count.
                frame = pl.read_csv(text, has_header=False, skip_lines=above, separator=separator, schema=schema)
                if frame.height == rows:
                    is_padded = not text.isascii() or any(mark in text for mark in (b" ", b"\t", b'"'))
                    return Contents(frame, above + 1 + np.arange(rows), separator, is_padded=is_padded)
        regular, lines = _made_regular(reader, text, skipped, written, name)
    except csv.Error as error:
        place = f"{name}, line {skipped + reader.line_num}"
        raise InputError(f"{place}: {error}. Look above it for a quotation mark that is never closed.") from error
    frame = pl.read_csv(regular, has_header=False, schema=schema) if regular else pl.DataFrame(schema=schema)
    return Contents(frame, lines, separator)


def _find_layout(top: list[str], header: Sequence[str]) -> tuple[int, str]:
    """Return the header's line and the separator. Spaces also occur inside names, so they are the last resort."""
    line, matches = find_header(map(_SEPARATOR.split, top), header)
    if matches < len(header) and (not matches or not _SEPARATOR.search(top[line])):
        words = [_WORD.findall(text) for text in top]
        spaced, spaced_matches = find_header(words, header)
        below = next(filter(None, words[spaced + 1 :]), [])
        if spaced_matches > matches and len(below) > 1 and not _SEPARATOR.search(top[spaced]):
            return spaced, " "
    return line, _find_separator(top[line:])


def _find_separator(lines: list[str]) -> str:
    """Return the separator of a header line. One column has none, and its commas are decimal marks."""
    marks = [mark for mark in _SEPARATORS if mark in lines[0]]
    if len(marks) > 1:
        import clevercsv

        dialect = clevercsv.Sniffer().sniff("\n".join(line[:2000] for line in lines[:10]), delimiters=marks)
        if dialect and dialect.delimiter in marks:
            return str(dialect.delimiter)
    return max(marks, key=lines[0].count, default="\t")


def _is_aligned(lines: list[str]) -> bool:
    """Whether runs of spaces line the columns up. Otherwise two spaces enclose an empty cell."""
    names, *rows = csv.reader(filter(str.strip, lines), delimiter=" ")
    return "" in names[1:] or any(len(row) > len(names) and "" in row for row in rows)


def _has_row_names(lines: list[str], separator: str, width: int) -> bool:
    """R's write.table gives the row names no header cell."""
    are_numbered = all(line.startswith(f'"{number}"{separator}') for number, line in enumerate(lines, 1))
    return len(lines) > 1 and are_numbered and len(next(csv.reader(lines, delimiter=separator))) == width + 1


def _count_regular_rows(text: bytes, start: int, separator: str, width: int) -> int:
    """Return the number of lines from `start`, or 0 unless they are of full width and strictly quoted."""
    octets = np.frombuffer(text, dtype=np.uint8)
    rows = int(np.count_nonzero(octets[start:] == ord("\n"))) + (not text.endswith(b"\n") and start < len(text))
    if text.find(b'"', start) >= 0:
        quotes = start + np.flatnonzero(octets[start:] == ord('"'))
        edges = list(f'"\n{separator}'.encode())
        before = octets[quotes[::2] - 1]
        after = octets.take(quotes[1::2] + 1, mode="clip")
        if len(quotes) % 2 or not (np.isin(before, edges).all() and np.isin(after, edges).all()):
            return 0
    return rows if np.count_nonzero(octets[start:] == ord(separator)) == (width - 1) * rows else 0


def _made_regular(reader: "Reader", text: bytes, skipped: int, header: list[str], name: str) -> tuple[bytes, Ints]:
    """Rewrite rows to one width and strict quoting, and number them. Polars names no line, and pads a short row."""
    width = len(header)
    separator = reader.dialect.delimiter
    named = max((index + 1 for index, cell in enumerate(header) if cell.strip()), default=width)
    regular = io.StringIO()
    writer = csv.writer(regular, lineterminator="\n")
    lines = []
    written: list[bytes] = []
    end = skipped + reader.line_num
    for row in reader:
        line = end + 1
        end = skipped + reader.line_num
        if end > line and any("\n" in cell and cell.count(separator) >= width - 1 for cell in row):
            written = written or text.split(b"\n")
            if _swallows_rows([one.decode() for one in written[line - 1 : end]], separator, width):
                raise InputError(
                    f"{name}, line {line}: a quotation mark opens a cell that takes in whole rows. Close it."
                )
        if len(row) != width:
            if not "".join(row).strip() or (len(row) < named and row[0].startswith(("#", "```"))):
                continue
            if len(row) < named or "".join(row[width:]).strip():
                raise InputError(
                    f"{name}, line {line}: the header has {width} cells and this row has {len(row)}. Complete or "
                    f"remove the row, and put any cell that holds {separator!r} in quotation marks."
                )
            row = (row + [""] * width)[:width]
        writer.writerow(row)
        lines.append(line)
    return regular.getvalue().encode(), np.array(lines, dtype=np.int64)


def _swallows_rows(lines: list[str], separator: str, width: int) -> bool:
    """Tell a stray quotation mark from a cell of several lines: it is not properly closed, or each line is a row."""
    try:
        unpadded = (re.sub(r'" +(?=[,;\t|]|$)', '"', line) + "\n" for line in lines)
        list(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    rows = [line.split(separator) for line in lines if line.strip()]
    if width == 1 or any(len(row) != width for row in rows):
        return False
    return any(all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=True))
