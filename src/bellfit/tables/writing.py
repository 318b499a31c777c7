"""Writing a table, a slice at a time, in the format that a file's suffix names."""

import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, cast

import polars as pl
from polars.io.plugins import register_io_source

from bellfit.base.errors import InputError
from bellfit.base.forking import claim_polars
from bellfit.tables.formats import POLARS_ERRORS

_PARQUET = (".parquet", ".pq")
_ARROW = (".arrow", ".feather", ".ipc")
_JSON_LINES = (".jsonl", ".ndjson")
_UNWRITTEN = (".xlsx", ".xls", ".xlsm", ".ods", ".zip", ".bz2", ".xz", ".zst", ".dta", ".sav", ".sas7bdat")


def format_of(path: Path) -> str:
    """Return the suffix that names the format, or raise if bellfit does not write it."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNWRITTEN:
        raise InputError(f"Cannot write {path} as a workbook or an archive. Name a .csv file, which spreadsheets open.")
    return suffix


def can_hold(suffix: str, kind: pl.DataType) -> bool:
    """Whether a format holds a column of this type as it is."""
    if suffix in (*_PARQUET, *_ARROW):
        return True
    if suffix in (*_JSON_LINES, ".json"):
        return "Binary" not in str(kind)  # at any depth
    return not (kind.is_nested() or kind in (pl.Binary, pl.Duration))


def write_table(file: IO[bytes], path: Path, schema: pl.Schema, slices: Iterable[pl.DataFrame]) -> None:
    """Write slices, which all have this schema, as one table."""
    claim_polars()
    try:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
                _write(cast(IO[bytes], packed), format_of(path), schema, slices)
        else:
            _write(file, format_of(path), schema, slices)
    except POLARS_ERRORS as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot write {path}: {reason}. Choose another place, or another format.") from error


def _write(file: IO[bytes], suffix: str, schema: pl.Schema, slices: Iterable[pl.DataFrame]) -> None:
    if suffix in (*_PARQUET, *_ARROW):
        table = register_io_source(lambda *_: iter(slices), schema=schema)
        sink = table.sink_parquet if suffix in _PARQUET else table.sink_ipc
        sink(_Writer(file))  # type: ignore[call-overload]
    else:
        file.writelines(piece.encode() for piece in _text(suffix, slices))


class _Writer:
    """Given a file with a descriptor, Polars writes to that, past any compression or buffer."""

    def __init__(self, file: IO[bytes]) -> None:
        self.write = file.write
        self.flush = file.flush


def _text(suffix: str, slices: Iterable[pl.DataFrame]) -> Iterator[str]:
    if suffix == ".json":
        yield "["
        for number, rows in enumerate(rows for rows in slices if rows.height):
            yield "," * bool(number) + rows.write_json()[1:-1]
        yield "]"
    elif suffix in _JSON_LINES:
        yield from (rows.write_ndjson() for rows in slices)
    else:
        for number, rows in enumerate(slices):
            names = _without_formulas(pl.Series(rows.columns, dtype=pl.String))
            safe = [_without_formulas(column).alias(name) for column, name in zip(rows, names, strict=True)]
            yield pl.DataFrame(safe).write_csv(separator="\t" if suffix == ".tsv" else ",", include_header=not number)


def _without_formulas(column: pl.Series) -> pl.Series:
    """Put a quote before text that a spreadsheet would run. A signed number is no formula."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(r"^\s*[-+=@]") & ~text.str.contains(r"^[-+][\d.,]*([eE][-+]?\d+)?%?$")
    return ("'" + text).zip_with(is_formula.fill_null(False), text)
