"""Steps that are neither plain numbers nor full dates: Week 3, 2024Q1, Jan-24 and 20240131."""

import re

import polars as pl

from bellfit.tables import cells

_COUNTED = r"[^\W\d]+[-.]?#|#[^\W\de]+|[^\W\d]*#[-/]?[qwmhp]#|[qwmhp]#[-/]?#"  # with # for each number


def as_counts(steps: pl.Series) -> tuple[pl.Series, bool]:
    """Return such steps as numbers in the same order, and others as they are. Say whether they are calendar periods."""
    if steps.is_empty():
        return steps, False
    if (compact := _compact_dates(steps)) is not None:
        return compact, True
    if steps.dtype != pl.String or not steps.head(1).str.contains(r"\p{L}").all():
        return steps, False
    spellings = steps.unique()
    if spellings.str.contains(r"^[A-Za-z]{3}-\d\d$").all():  # Spreadsheets write a month so. Days would be many more.
        months = spellings.str.to_date("%b-%y", strict=False).dt.epoch("d")
        if not months.has_nulls() and spellings.str.tail(2).n_unique() <= spellings.str.head(3).n_unique():
            return steps.replace_strict(spellings, months), True
    forms = spellings.str.to_lowercase().str.replace_all(r"\d{1,9}", "#").str.replace_all(r"\s", "")
    if forms.n_unique() > 1 or cells.readings_as_times(spellings) or not re.fullmatch(_COUNTED, forms[0]):
        return steps, False
    numbers = spellings.str.extract_all(r"\d+").cast(pl.List(pl.Int64), strict=False)
    if forms[0].count("#") == 1:
        return steps.replace_strict(spellings, numbers.list.first()), False
    year, part = numbers.list.max(), numbers.list.min()
    if year.is_between(1900, 2100).all() and (part <= 366).all():
        return steps.replace_strict(spellings, 1000 * year + part), True
    return steps, False


def _compact_dates(steps: pl.Series) -> pl.Series | None:
    """Within one year, months and weeks such as 202403 count up as any number does, and need no help."""
    is_compact = steps.dtype == pl.String and steps.head(1).str.contains(r"^\d{6}(\d\d)?$").all()
    if not (is_compact or cells.narrowed(steps).dtype.is_integer()):
        return None
    whole = steps.cast(pl.Int64, strict=False).fill_null(0)
    are_days = whole.is_between(19000101, 21001231).all() and (whole // 100 % 100).is_between(1, 12).all()
    span_years = whole.is_between(190001, 210053).all() and (whole // 100).n_unique() > 1
    return whole if (are_days or span_years) and (whole % 100).is_between(1, 31 if are_days else 53).all() else None
