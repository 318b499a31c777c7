"""From tables in memory to a Polars frame of a few plain types."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from bellfit.base.errors import InputError, LimitError
from bellfit.base.forking import claim_polars
from bellfit.tables.cells import EXACT_INTEGERS

MAX_COLUMNS = 10_000
UNNAMED = "Unnamed: "  # as pandas names such a column


def column_names(written: Iterable[object], source: str) -> list[str]:
    """Return the names without padding, with a name for each column that has none."""
    names = [str(name).strip().strip("\ufeff") or f"{UNNAMED}{index}" for index, name in enumerate(written)]
    names = [name.encode(errors="replace").decode() for name in names]
    # Polars takes * and ^...$ for patterns. Padding stops that, and looking a column up ignores it.
    names = [f"{name} " if re.fullmatch(r"(?s)\*|\^.*\$", name) else name for name in names]
    check_width(len(names), source)
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f'{source} has {count} columns named "{name}". Rename or remove all but one.')
    return names


def check_width(width: int, source: str) -> None:
    if width > MAX_COLUMNS:
        raise LimitError(f"{source} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Keep those that matter.")


def column_of(name: str, values: Any) -> pl.Series:
    """Return a column of any values. Where they are of mixed types it is text, so that no cell is lost."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "iloc"):
        return _from_pandas(name, values)
    if isinstance(values, np.ndarray) and values.ndim and values.dtype.kind in "biuf":
        return pl.Series(name, values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return pl.Series(name, values.astype(f"{values.dtype.kind}8[us]"))
    values = values.tolist() if isinstance(values, np.ndarray) else values
    cells = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    kinds = set(map(type, cells)) - {type(None)}
    if any(issubclass(kind, np.generic | np.ndarray) for kind in kinds):
        return column_of(name, [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells])
    try:
        if kinds == {int, float} and all(abs(cell) <= EXACT_INTEGERS for cell in cells if type(cell) is int):
            return pl.Series(name, cells, dtype=pl.Float64)
        if (
            len(kinds) <= 1
            and (column := pl.Series(name, cells, strict=not kinds & {list, tuple, dict})).dtype != pl.Object
        ):
            return column
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        pass
    text = [None if cell is None or cell != cell else str(cell).encode(errors="replace").decode() for cell in cells]
    return pl.Series(name, text, dtype=pl.String)


def _from_pandas(name: str, values: Any) -> pl.Series:
    """Convert without pyarrow, which `polars.from_pandas` needs."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return column_of(name, values.to_numpy())
    if values.dtype.kind == "M":
        return column_of(name, values.to_numpy(dtype="M8[us]"))
    cells = values.astype(object).to_numpy(copy=True)
    cells[values.isna().to_numpy()] = None
    column = column_of(name, cells)
    is_category = values.dtype.name == "category" and not column.dtype.is_nested()
    return column.cast(pl.String).cast(pl.Categorical) if is_category else column


def frame_of(source: Any, name: str) -> pl.DataFrame:
    """Return a Polars or pandas frame, or a dict of columns, as a Polars frame."""
    claim_polars()
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.collect() if isinstance(source, pl.LazyFrame) else source
    if isinstance(source, Mapping):
        columns = list(source.items())
    elif hasattr(source, "iloc") and hasattr(source, "columns"):
        levels = [level for level in source.index.names if level is not None and level not in source.columns]
        columns = [(level, source.index.get_level_values(level).to_series()) for level in levels]
        columns += source.items()
    else:
        raise InputError(f"A {type(source).__name__} is not a table. Give a path, a frame or a dict of columns.")
    names = column_names((written for written, _ in columns), name)
    series = [column_of(name, values) for name, (_, values) in zip(names, columns, strict=True)]
    if len({len(column) for column in series}) > 1:
        lengths = {column.name: len(column) for column in series}
        raise InputError(f"The columns of {name} differ in length: {lengths}. Give each one cell a row.")
    return pl.DataFrame(series)


def plain_frame(frame: pl.DataFrame, source: str) -> pl.DataFrame:
    """Return columns of only booleans, Int64, Float64, text, categories and times, under tidy names."""
    named = map(pl.Series.alias, frame, column_names(frame.columns, source))
    columns = [plain for column in named for plain in _plain_columns(column, source)]
    names = column_names((column.name for column in columns), source)
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])


def _plain_columns(column: pl.Series, source: str) -> list[pl.Series]:
    """Spread a vector over name_0, name_1 and so on, and a record over name_field."""
    kind = column.dtype
    if isinstance(kind, pl.Array):
        return _plain_columns(column.arr.to_list(), source)
    if isinstance(kind, pl.List) and column.list.len().drop_nulls().n_unique() == 1:
        width = column.list.len().drop_nulls()[0]
        check_width(width, source)
        parts = {str(index): column.list.get(index, null_on_oob=True) for index in range(width)}
    elif isinstance(kind, pl.Struct):
        parts = column.struct.unnest().to_dict()
    else:
        return [_plain_column(column)]
    named = (part.alias(f"{column.name}_{key}") for key, part in parts.items())
    return [plain for part in named for plain in _plain_columns(part, source)]


def _from_decimals(column: pl.Series) -> pl.Series:
    """Databases store identifiers so. Where numbers would lose digits that tell cells apart, return text."""
    text = column.cast(pl.String).str.replace(r"\.0*$", "")
    if not text.str.contains(".", literal=True).any():
        integers = text.cast(pl.Int64, strict=False)
        return integers if integers.count() == text.count() else text
    numbers = text.cast(pl.Float64)
    return numbers if numbers.n_unique() == text.n_unique() else text


def _plain_column(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if kind.is_integer():
        integers = column.cast(pl.Int64, strict=False)
        return integers if integers.count() == column.count() else column.cast(pl.String)
    if kind == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if kind == pl.Decimal:
        return _from_decimals(column)
    if kind.is_numeric():
        return column.cast(pl.Float64)
    if kind in (pl.String, pl.Boolean, pl.Categorical, pl.Enum) or kind.is_temporal():
        return column
    if kind == pl.Object:
        return _plain_column(column_of(column.name, column.to_list()))
    text = [cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell for cell in column.to_list()]
    return pl.Series(column.name, [None if cell is None else str(cell) for cell in text], dtype=pl.String)
