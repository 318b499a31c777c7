"""From a file of any supported format to a frame, with the place of each row in the file."""

import lzma
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from bellfit.base.errors import InputError
from bellfit.base.files import PathLike, refuse_url
from bellfit.base.forking import claim_polars
from bellfit.tables.contents import Contents
from bellfit.tables.delimited import read_delimited
from bellfit.tables.encoding import as_utf8
from bellfit.tables.json_records import read_json
from bellfit.tables.packing import unpacked
from bellfit.tables.workbook import read_workbook

STANDARD_INPUT = Path("-")
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)

_PARQUET = re.compile(rb"PAR1[^\w,;\t|]")  # A column of text may have that name.
_ARROW = b"ARROW1\0\0"
_ARROW_STREAM = b"\xff\xff\xff\xff"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'((#|//|```).*\n)*\s*(\[\s*)?\{\s*"')
_UNSUPPORTED = {
    rb"<stata_dta>|[i-s][\x01\x02]\x01\0": "a Stata file. Convert it with `export delimited` or pandas.read_stata",
    rb"\$FL[23]@": "an SPSS file. Convert it with SAVE TRANSLATE /TYPE=CSV or pandas.read_spss",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS file. Convert it with PROC EXPORT or pandas.read_sas",
    rb"RD[AX]\d\n|X\n\0\0\0": "an R file. Convert it with write.csv",
    rb"FEA1\0": "a Feather file of version 1. Save it as version 2, or as Parquet",
    rb"SQLite format 3\0": "a SQLite database. Export the table as CSV",
    rb"Obj\x01": "an Avro file. Convert it with polars.read_avro",
    rb"(?s)\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b|.{257}ustar(\0| {2}\0)": "an archive. Unpack it first",
}


def name_of(path: PathLike) -> str:
    return "standard input" if Path(path) == STANDARD_INPUT else str(path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read into a message."""
    refuse_url(path)
    claim_polars()
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, *POLARS_ERRORS) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(
            f"Cannot read {name_of(path)}: {reason}. Check the name, and that the file is a whole table."
        ) from error


def is_rereadable(path: Path) -> bool:
    """Whether the path is a plain file, as opposed to standard input or a pipe."""
    return path != STANDARD_INPUT and path.is_file()


def scan_columns(path: Path) -> pl.LazyFrame | None:
    """Open Parquet or Arrow, whose rows can be read in slices. Return None for any other file."""
    if not is_rereadable(path):
        return None
    with path.open("rb") as file:
        start = file.read(len(_ARROW))
    if _PARQUET.match(start):
        return pl.scan_parquet(path.absolute(), glob=False)
    return pl.scan_ipc(path.absolute(), glob=False) if start == _ARROW else None


def read_file(path: Path, header: Sequence[str], sheet: str | int | None) -> Contents:
    """Read a file by its first bytes, whatever its name says."""
    name = name_of(path)
    with reading(path):
        if (columns := scan_columns(path)) is not None:
            return Contents(columns.collect())
        raw = unpacked(sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes(), name)
        if _PARQUET.match(raw):
            return Contents(pl.read_parquet(raw))
        if raw.startswith((_ARROW, _ARROW_STREAM)):
            return Contents(pl.read_ipc(raw) if raw.startswith(_ARROW) else pl.read_ipc_stream(raw))
        if raw.startswith(_WORKBOOKS):
            return read_workbook(raw, name, header, sheet)
        for start, kind in _UNSUPPORTED.items():
            if re.match(start, raw):
                raise InputError(f"{name} is {kind}.")
        text = as_utf8(raw, name)
        del raw
        return read_text(text, name, header)


def read_text(text: bytes, name: str, header: Sequence[str]) -> Contents:
    return read_json(text, name) if _JSON.match(text) else read_delimited(text, name, header)
