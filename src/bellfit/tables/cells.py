"""From a column of cells, as people write them, to numbers, flags, times and labels."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

DecimalMark = Callable[[str], str | None]
"""Takes the mark in a cell such as 1,234 or 1.234, and gives the table's decimal mark, or None if nothing tells."""

_CODED_MISSING = [f".{letter}" for letter in "_abcdefghijklmnopqrstuvwxyz"]  # of SAS and Stata
MISSING_WORDS = ("na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "\\n", ".", *_CODED_MISSING)
PYTHONS_NONE = "None"  # It is empty only where a number or a flag must stand. Elsewhere it may be a value.
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula without a stored value
SPREADSHEET_ERROR = r"^(#(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC|UNCALCULATED)!|#NAME\?|Err:\d{3})$"
TRUTH_WORDS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("falsch", "wahr"), ("faux", "vrai"))
EXACT_INTEGERS = 2**53
GLANCE = 200  # The first cells rule most readings out, at no cost.

_TRUTHS = {word: bool(truth) for pair in (*TRUTH_WORDS, ("0", "1")) for truth, word in enumerate(pair)}
_PADDING = " \t\n\r\x00\u200b\ufeff"
_WRITTEN_WITH = {
    ".": r"^[+-]?(\d+|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})?(\.\d*)?([eE][+-]?\d+)?$",
    ",": r"^[+-]?(\d+|[1-9]\d{0,2}([. '’]\d{3})+)?(,\d*)?([eE][+-]?\d+)?$",
}
_WORD = re.compile("[A-DF-Za-df-z]")
_PAIR = r",(\d?\d?|\d{4,})(\D|$)"  # a comma that cannot mark thousands
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_DECIMAL_POINT = re.compile(r"[+-]?(\d*\.(\d\d?|\d{4,})|(0?|\d{4,})\.\d+)|[+-]?\d*\.\d+[eE][+-]?\d+")  # not thousands

_TIMES_OF_DAY = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z", "%H:%M%#z", "%H:%M:%S%.f %#z")
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %B %Y", "%B %d %Y", "%Y %m", "%m %Y", "%B %Y")
_SHORT_DAYS = ("%d %m %y", "%m %d %y", "%d %B %y")
_DAY = r"\d{4}[-/]\d\d?([-/]\d\d?)?|\d{4}\.\d\d?\.\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?/\d{4}"
_NAMED_DAY = r"(\d\d?[-. ]+)?[A-Za-z]{3,9}[-. ]+(\d\d?,? )?\d{4}|\d\d?[- ]?[A-Za-z]{3}[- ]?\d\d(\d\d)?"
_MAY_BE_A_MOMENT = re.compile(r"\d[-/:]\d|\.\d\d?\.\d|[A-Za-z]{3}[-. ]*\d")  # far quicker to ask
_MOMENT = rf"^(?<day>{_DAY}|{_NAMED_DAY})?(?:(?:^|[T,: ]+)(?<time>\d\d?:\d\d.*?)(?: UTC)?)?$"


class BadCell(Exception):
    """A cell cannot be read. The table adds the place, the column and the cell to the complaint."""

    def __init__(self, row: int, complaint: str) -> None:
        self.row = row
        self.complaint = complaint


def refuse_any(bad: pl.Series, complaint: str) -> None:
    if bad.any():
        raise BadCell(bad.arg_true()[0], complaint)


def stripped(text: pl.Expr) -> pl.Expr:
    """Remove padding. A cell of nothing else is empty."""
    bare = text.str.strip_chars()
    return pl.when(bare != "").then(bare)


@lru_cache(maxsize=2**14)
def fold(text: str) -> str:
    """Return what is left of a name or label without its case, padding, Unicode form and closing full stop."""
    words = re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", text).strip(_PADDING).casefold())
    words = re.sub(r"^'(?=[-+=@])", "", words.replace("−", "-"))  # The quote keeps a formula as text in a CSV file.
    return re.sub(r"(?<=\w)\.$", "", words)


def is_missing(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(MISSING_WORDS).fill_null(True)


def has_no_value(text: pl.Series) -> pl.Series:
    """Return where a cell that must be a number, a flag or a time is empty, or says so."""
    return is_missing(text) | (text == PYTHONS_NONE)


def blanked(values: pl.Series, where: pl.Series) -> pl.Series:
    return values.set(where.fill_null(False), None) if where.any() else values


def narrowed(numbers: pl.Series) -> pl.Series:
    """Return whole numbers as integers, however they were stored."""
    if not numbers.dtype.is_float():
        return numbers
    if len(numbers) and (numbers[0] or 0) % 1:
        return numbers
    for part in (numbers.head(GLANCE), numbers):
        if not ((part == part.floor()) & (part.abs() <= EXACT_INTEGERS)).all():
            return numbers
    return numbers.cast(pl.Int64)


def as_typed(label: Any) -> Any:
    """Return 0.1 for 0.10000000149, which is what a column of 32-bit floats makes of it."""
    if not isinstance(label, float) or not 1e-30 < abs(label) < 1e30 or float(np.float32(label)) != label:
        return label
    short = float(f"{label:.6g}")
    return short if np.float32(short) == np.float32(label) else label


def marks_shown(text: pl.Series) -> dict[str, int]:
    """Count the cells that are numbers with one decimal mark and not with the other."""
    point, comma = (text.str.contains(pattern) for pattern in _WRITTEN_WITH.values())
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def _bare(text: pl.Series) -> pl.Series:
    """Rewrite signs the plain way, and remove a percent sign, and a currency that all cells agree on."""
    text = text.str.normalize("NFKC").str.replace_all("[−–]", "-").str.replace(r" ?%$", "")
    if text.str.extract(r"(\p{Sc})").drop_nulls().n_unique() == 1:
        text = text.str.replace(r" ?\p{Sc} ?", "")
    return text.str.replace(r"^\((.+)\)$", "-$1").str.replace(r"^(.+)-$", "-$1")


def _integers(text: pl.Series) -> pl.Series | None:
    for part in (text.head(GLANCE), text):
        if (integers := part.cast(pl.Int64, strict=False)).count() < part.count():
            return None
    return integers


def _without_nan(numbers: pl.Series) -> pl.Series:
    return numbers.fill_nan(None) if numbers.is_nan().any() else numbers


def numbers_in(cells: pl.Series, decimal_mark: DecimalMark) -> pl.Series:
    """Return the cells that are numbers, and leave the others empty. One decimal mark holds for the whole column."""
    if cells.dtype != pl.String:
        return _without_nan(cells) if cells.dtype.is_float() else cells
    if (integers := _integers(cells)) is not None:
        return integers
    plain = cells.cast(pl.Float64, strict=False)
    if plain.count() == cells.count() and any(map(_DECIMAL_POINT.fullmatch, cells.head(GLANCE).drop_nulls())):
        return _without_nan(plain)

    text = _bare(cells)
    shown = marks_shown(text)
    either_way = text.str.contains(_EITHER_WAY)
    mark: str | None = max(shown, key=shown.__getitem__)
    if either_way.any() and not any(shown.values()):
        mark = decimal_mark(text.filter(either_way)[0][-4])
    if mark is None:
        raise BadCell(
            either_way.arg_true()[0],
            "where the mark may stand before decimals or thousands. Save the numbers without thousands marks, "
            "or with one more decimal.",
        )
    digits = text.str.replace_all(r"[, '’]" if mark == "." else r"[. '’]", "").str.replace(",", ".", literal=True)
    numbers = blanked(digits.cast(pl.Float64, strict=False), ~text.str.contains(_WRITTEN_WITH[mark]))
    scaled = pl.select(
        pl.when(plain.is_infinite()).then(plain).when(cells.str.ends_with("%")).then(numbers / 100).otherwise(numbers)
    )
    return scaled.to_series().alias(cells.name)


def as_numbers(cells: pl.Series, decimal_mark: DecimalMark) -> pl.Series:
    """Return finite numbers, empty where the cell is empty or says so, as NA and NaN do."""
    if cells.dtype.is_temporal():
        refuse_any(cells.is_not_null(), "which is a date or a time, not a number. Save the column as numbers.")
        return cells.cast(pl.Int64)
    numbers = numbers_in(cells, decimal_mark)
    if cells.dtype == pl.String and numbers.count() < cells.count():
        words = numbers.is_null() & ~has_no_value(cells)
        if words.any() and (truths := as_booleans(blanked(cells, cells == PYTHONS_NONE))) is not None:
            return truths
        refuse_any(words, "which is not a number. Correct the cell, or remove its row if that is no data.")
    if numbers.dtype.is_float():
        refuse_any(numbers.is_infinite(), "which is not a finite number. Correct the cell.")
    return numbers


def as_flags(cells: pl.Series) -> pl.Series:
    """Return booleans, from true, yes, 1 and their opposites in any case."""
    if cells.dtype == pl.Boolean:
        return cells
    complaint = "which is neither true nor false. Write true or false, yes or no, or 1 or 0."
    if cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64).fill_nan(None)
        refuse_any((numbers != 0) & (numbers != 1), complaint)
        return numbers == 1
    text = cells.cast(pl.String)
    if ((flags := text == "true") | (text == "false")).all():
        return flags
    spellings = text.drop_nulls().unique(maintain_order=True).head(GLANCE)
    words = {spelling: re.sub(r"(?<=^[01])[.,]0+(e[+-]?0+)?$", "", fold(spelling)) for spelling in spellings}
    truths = {spelling: _TRUTHS[word] for spelling, word in words.items() if word in _TRUTHS}
    flags = text.replace_strict(truths, default=None, return_dtype=pl.Boolean)
    if flags.count() < text.count():
        refuse_any(flags.is_null() & ~has_no_value(text), complaint)
    return flags


def as_booleans(text: pl.Series, words: tuple[tuple[str, str], ...] = TRUTH_WORDS) -> pl.Series | None:
    """Return booleans if the text holds only the words of one pair. But for true and false, both must occur."""
    first = text[0] if len(text) else None
    if first is not None and fold(first) not in (*_TRUTHS, *MISSING_WORDS):
        return None
    for part in (text.head(GLANCE), text):
        found = set()
        for word in map(fold, part.drop_nulls().unique().head(GLANCE)):
            found |= {word} - set(MISSING_WORDS)
            if not any(found <= set(pair) for pair in words):
                return None
    return as_flags(text) if len(found) == 2 or found & {"true", "false"} else None


def as_labels(cells: pl.Series, decimal_mark: DecimalMark, *, read_commas: bool) -> pl.Series:
    """Return numbers or booleans if all cells are such and none loses its identity, as 007 would. Else return text."""
    if cells.dtype.is_temporal():
        cells = cells.cast(pl.String).str.replace(r"( 00:00:00)?(\.0+)?$", "")
    if cells.dtype != pl.String:
        return narrowed(numbers_in(cells, decimal_mark))
    if (integers := _integers(cells)) is not None and (integers.cast(pl.String) == cells).all():
        return integers
    if (truths := as_booleans(cells, TRUTH_WORDS[:1])) is not None:
        return truths
    for part in (cells.head(GLANCE), cells):
        spellings = part.drop_nulls().unique()
        if any(_WORD.search(spelling) and spelling.lower() not in MISSING_WORDS for spelling in spellings.head(GLANCE)):
            return _composed(cells)
        spellings = spellings.filter(~is_missing(spellings))
        if spellings.str.contains(r"^[+-]?0\d|-$|[%(\p{Sc}\p{L}--eE]" + ("" if read_commas else f"|{_PAIR}")).any():
            return _composed(cells)
    try:
        numbers = narrowed(numbers_in(spellings, decimal_mark))
    except BadCell:
        return _composed(cells)
    is_exact = numbers.dtype == pl.Int64 or (
        numbers.n_unique() == len(numbers) and (numbers.abs() <= EXACT_INTEGERS).all()
    )
    if spellings.is_empty() or numbers.has_nulls() or not is_exact:
        return _composed(cells)
    return cells.replace_strict(spellings, numbers, default=None)


def _composed(text: pl.Series) -> pl.Series:
    is_ascii = text.str.len_bytes().sum() == text.str.len_chars().sum()
    return text if is_ascii else text.str.normalize("NFC")


def readings_as_times(cells: pl.Series) -> list[pl.Series]:
    """Return the readings as times, in microseconds, that fit the most cells. 03/04/2025 has two, and a word none."""
    if cells.dtype == pl.Time:
        return [cells.to_physical() // 1000]
    if cells.dtype.is_temporal():
        return [cells.dt.epoch("us")]
    if cells.dtype != pl.String:
        return []
    glance = cells.drop_nulls().head(GLANCE)
    if not _MAY_BE_A_MOMENT.search("\n".join(glance.to_list())) or not glance.str.contains(_MOMENT).any():
        return []
    spellings = cells.drop_nulls().unique()
    parts = spellings.str.extract_groups(_MOMENT).struct
    day = parts.field("day").str.replace_all(r"[-/., ]+", " ").str.replace(r"(\d)([A-Za-z]{3})(\d)", "$1 $2 $3")
    time = "1970-01-01 " + parts.field("time")

    since_midnight = pl.Series([None], dtype=pl.Int64).new_from_index(0, len(time))
    for form in _TIMES_OF_DAY:
        if since_midnight.count() < time.count():
            parsed = time.str.to_datetime(f"%Y-%m-%d {form}", time_unit="us", strict=False).dt.epoch("us")
            since_midnight = since_midnight.zip_with(since_midnight.is_not_null(), parsed)
    if not day.count():
        readings = [since_midnight]
    else:
        since_midnight = since_midnight.set(time.is_null(), 0)
        forms = _DAYS if day.str.contains(r"\d{4}").any() else _SHORT_DAYS
        dates = [day.str.to_date(form, strict=False) for form in forms]
        readings = [blanked(date.dt.epoch("us"), date.dt.year() < 1000) + since_midnight for date in dates]
    max_count = max(reading.count() for reading in readings)
    return [
        cells.replace_strict(spellings, reading, default=None)
        for reading in readings
        if 0 < reading.count() == max_count
    ]
