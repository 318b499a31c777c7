"""What the cells of the state and action columns are: numbers, booleans, times or categories."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError, LimitError
from bellfit.logs.labels import EMPTY, Label, code_labels
from bellfit.logs.order import seconds
from bellfit.logs.roles import Roles
from bellfit.logs.schema import ALLOWED, Kind, StateColumn
from bellfit.tables import cells
from bellfit.tables.spellings import is_slip
from bellfit.tables.table import InputTable, read_table, shown

MAX_ACTIONS = 1_000
MAX_CATEGORIES = 100_000
MAX_MAGNITUDE = 1e50  # Sums of fourth powers must stay finite, and above zero.

_RARE = 0.01  # the share of cells up to which words among numbers are strays
_COMMON = 0.1
_FEW_ROWS = 10  # too few to call a word rare
_MAX_GRADES = 12  # Beside so few numbers, None may be a grade of its own.
_MAX_DOSES = 100  # An action with more fractional values is continuous.
_MAX_SLOTS = 48  # So few times of day, amounts with a unit or grades serve as categories.
_DAY = 86_400_000_000  # microseconds
_WITH_A_UNIT = r"^-?[\d.,]*\d( [\p{L}°/]+|[.,]\d+[\p{L}°/]+)$"
_FAILED_LOOKUP = "#N/A"  # of a spreadsheet
_UNRECORDED = ["NA", "NaN", "nan", "NULL", "null", "."]
_ZERO_PADDED_CODE = r"^0\d{2,}$"


@dataclass(frozen=True, eq=False)
class Cells:
    """A state column's cells in file order, followed by those of its `next_` twin if it has one."""

    columns: tuple[str, ...]
    values: pl.Series  # numbers or booleans, or else labels or times
    is_category: bool = False
    is_time: bool = False
    words: tuple[str, ...] | None = None


def _refuse_strays(text: pl.Series, is_number: pl.Series, *, among_codes: bool) -> None:
    """Refuse words in a column of numbers. Among codes, such as 1, 2 and "skip", only a rare word is a stray."""
    is_word = ~is_number & ~cells.is_missing(text)
    words = is_word.sum()
    numbers = is_number.sum()
    is_stray = words < numbers and words <= max(1, _RARE * len(text))
    if not among_codes and numbers and not is_stray:
        kinds = text.filter(is_number).n_unique()
        is_scale = kinds <= _MAX_SLOTS and words > max(_FEW_ROWS, _COMMON * len(text))  # such as 1, 2 and "3+"
        is_stray = kinds > text.filter(is_word).n_unique() and not is_scale
    if is_stray:
        cells.refuse_any(
            is_word,
            "which is not a number, while other cells are. Correct the cell, or remove its row if that is no data. "
            f"If the column holds labels, say so with --categorical {shown(text.name)}.",
        )


def read_cells(table: InputTable, columns: tuple[str, ...], is_categorical: bool) -> Cells:
    def parser(values: pl.Series) -> Cells | None:
        if (times := cells.readings_as_times(values)) and 2 * times[0].count() >= values.count():
            is_slot = times[0].is_between(0, _DAY).all() and values.n_unique() <= _MAX_SLOTS
            return None if is_slot else Cells(columns, values, is_time=True)
        if values.dtype != pl.String:
            return Cells(columns, cells.as_numbers(values, table.decimal_mark))
        if (truths := cells.as_booleans(values)) is not None:
            if _kinds_of_empty(values, truths) > 1:
                return None
            words = tuple(values.filter(truths == truth).mode().min() for truth in (False, True))
            is_plain = None in words or cells.fold(str(words[1])) == "true"
            return Cells(columns, truths, words=None if is_plain else tuple(map(str, words)))
        numbers = _amounts(table, values)
        return None if numbers is None else Cells(columns, cells.as_numbers(numbers, table.decimal_mark))

    if table.is_workbook:
        table.refuse_errors(*columns)
    is_categorical = is_categorical or table.frame.schema[columns[0]] in (pl.Categorical, pl.Enum)
    read = None if is_categorical else table.parse(parser, *columns)
    return read or Cells(columns, table.labels(*columns, allow_empty=True), is_category=True)


def _kinds_of_empty(text: pl.Series, values: pl.Series) -> int:
    """Count the ways in which cells without a value are written. Beside a blank, n/a may be an answer."""
    return text.filter(values.is_null()).str.to_lowercase().n_unique() if values.has_nulls() else 0


def _none_is_empty(text: pl.Series, numbers: pl.Series) -> bool:
    """Among measurements, None is how Python writes an empty cell, if no cell is empty in another way."""
    kinds = numbers.drop_nulls().n_unique()
    are_measurements = kinds > _MAX_GRADES or (kinds > 2 and 2 * kinds > numbers.count())
    return are_measurements and text.filter(numbers.is_null()).eq_missing(cells.PYTHONS_NONE).all()


def _amounts(table: InputTable, text: pl.Series) -> pl.Series | None:
    """Return the text as numbers, or None if it holds labels: words, codes such as 007, or pairs such as (1,2)."""
    glance = text.drop_nulls().head(cells.GLANCE)
    if glance.cast(pl.Float64, strict=False).has_nulls():
        spellings = text.drop_nulls().unique()
        spellings = spellings.filter(~cells.is_missing(spellings))
        if len(spellings) > _MAX_SLOTS and spellings.str.contains(_WITH_A_UNIT).all():
            complaint = "a number with a unit. Remove the units, or say that they are labels with --categorical."
            cells.refuse_any(text.str.contains(_WITH_A_UNIT), complaint)
        if spellings.len() and not spellings.str.contains(r"^\P{L}*\d(\P{L}|[eE])*$").any():
            return None
        if spellings.len() and spellings.str.contains(r"^\(?-?\d+,-?\d+\)?$").all() and _are_pairs(table, spellings):
            return None
    numbers = cells.numbers_in(text, table.decimal_mark)
    if not numbers.count() and _kinds_of_empty(text, numbers) > 1:
        return None
    has_words = numbers.count() < text.count() and (numbers.is_null() & ~cells.is_missing(text)).any()
    if has_words and not _none_is_empty(text, numbers):
        _refuse_strays(text, numbers.is_not_null(), among_codes=False)
        return None
    return None if numbers.dtype == pl.Int64 and text.str.contains(_ZERO_PADDED_CODE).any() else numbers


def _are_pairs(table: InputTable, spellings: pl.Series) -> bool:
    """Whether cells such as 1,2 are coordinates, as opposed to numbers with a decimal comma or a thousands comma."""
    if spellings.str.starts_with("(").all():
        return True
    if spellings.str.contains(r",\d{3}$").all():
        return False
    return table.decimal_mark(",") != "," or cells.numbers_in(spellings, table.decimal_mark).n_unique() < len(spellings)


def code_cells(table: InputTable, read: Cells, roles: Roles, notes: list[str]) -> tuple[StateColumn, pl.Series]:
    """Return the column's description and its cells as numbers, which share the table's memory where they can."""
    name = read.columns[0]
    if read.is_time:
        return StateColumn(name, kind="time"), pl.Series(seconds(table, *read.columns))
    if read.is_category:
        if len(read.values) > MAX_CATEGORIES and (count := read.values.drop_nulls().n_unique()) > MAX_CATEGORIES:
            raise LimitError(
                f"{table.name}: column {shown(name)} has {count:,} categories, and the limit is {MAX_CATEGORIES:,}. "
                "Merge the rare ones, or leave it out with --ignore."
            )
        categories, codes = code_labels(table, name, read.values, notes, exact=name in roles.categorical)
        written = table.number_format(name) if read.values.dtype.is_numeric() else None
        values = cells.blanked(pl.Series(codes), pl.Series(codes == EMPTY))
        return StateColumn(name, categories, number_format=written), values
    if read.values.dtype == pl.Boolean:
        return StateColumn(name, kind="boolean", words=read.words), read.values
    if read.values.dtype.is_float():
        for index, column in enumerate(read.columns):
            refuse_huge(table, column, read.values.slice(index * table.rows, table.rows).to_numpy())
        refuse_tiny(table, name, read.values.to_numpy())
    kind: Kind = "integer" if cells.narrowed(read.values).dtype == pl.Int64 else "number"
    return StateColumn(name, kind=kind, number_format=table.number_format(name)), read.values


def refuse_huge(table: InputTable, column: str, numbers: Floats) -> None:
    complaint = f"which is past the limit of {MAX_MAGNITUDE:g} in size. Use a larger unit."
    table.refuse_any((numbers > MAX_MAGNITUDE) | (numbers < -MAX_MAGNITUDE), column, complaint)


def refuse_tiny(table: InputTable, column: str, numbers: Floats) -> None:
    if 0 < (largest := np.fmax.reduce(np.abs(numbers), initial=0.0)) < 1 / MAX_MAGNITUDE:
        raise LimitError(
            f"{table.name}: the largest number in column {shown(column)} is {largest:g} in size, and the limit is "
            f"{1 / MAX_MAGNITUDE:g}. Use a smaller unit."
        )


def is_continuous(table: InputTable, roles: Roles) -> bool:
    """Whether the actions are numbers of which most are hardly ever repeated."""
    if roles.action in roles.categorical:
        return False
    labels = table.labels(roles.action, allow_empty=True)
    if not labels.dtype.is_numeric():
        return False
    count = labels.drop_nulls().n_unique()
    are_mostly_distinct = 2 * count > labels.count()
    if labels.dtype.is_float():
        return count > _MAX_DOSES or (count > 5 and are_mostly_distinct)
    return count > _MAX_DOSES and are_mostly_distinct


def read_actions(table: InputTable, roles: Roles, is_last: Bools, notes: list[str]) -> tuple[tuple[Label, ...], Ints]:
    """Return the labels, sorted, and each row's index among them. `is_last` is in file order, like the result."""
    column = roles.action
    is_exact = column in roles.categorical
    labels = table.labels(column, allow_empty=True)
    if labels.dtype.is_float():
        table.refuse_any(labels.is_infinite().fill_null(False).to_numpy(), column, "which is no action. Correct it.")
    distinct = labels.drop_nulls().unique()
    if labels.dtype == pl.String and not is_exact and _FAILED_LOOKUP in distinct:  # Unlike NA, it is nobody's label.
        labels = cells.blanked(labels, labels == _FAILED_LOOKUP)
        distinct = labels.drop_nulls().unique()
    if labels.dtype == pl.String and not is_exact and distinct.is_in([*_UNRECORDED, cells.PYTHONS_NONE]).any():
        labels = _without_unrecorded(labels, is_last)
        distinct = labels.drop_nulls().unique()
    if labels.dtype == pl.String and not is_exact and distinct.cast(pl.Float64, strict=False).count():
        is_number = labels.cast(pl.Float64, strict=False).is_finite().fill_null(False)
        if is_number.sum() > _FEW_ROWS:
            table.parse(lambda text: _refuse_strays(text, is_number, among_codes=True), column)

    count = len(distinct)
    if count > MAX_ACTIONS:
        raise LimitError(
            f"{table.name}: the action column {shown(column)} has {count:,} distinct values in {table.rows:,} rows, "
            f"and the limit is {MAX_ACTIONS:,} actions. Give --continuous for an amount, or another --action."
        )
    actions, codes = code_labels(table, column, labels, notes, exact=is_exact)
    _refuse_misspelt_flags(table, actions, roles)
    return tuple(table.as_stored(column, actions, codes)), codes


def _without_unrecorded(labels: pl.Series, is_last: Bools) -> pl.Series:
    """Empty the words that stand for no action, since only last rows hold them. None must stand among numbers."""
    unrecorded = labels.is_in([*_UNRECORDED, cells.PYTHONS_NONE]).fill_null(False)
    if is_last.all():
        return labels
    if is_last[unrecorded.to_numpy()].all():
        rest = read_table({"action": cells.blanked(labels, unrecorded)}).labels("action", allow_empty=True)
        if rest.dtype != pl.String:
            return rest
    unrecorded = labels.is_in(_UNRECORDED).fill_null(False)
    return cells.blanked(labels, unrecorded) if is_last[unrecorded.to_numpy()].all() else labels


def _refuse_misspelt_flags(table: InputTable, actions: tuple[Label, ...], roles: Roles) -> None:
    """A column such as allowed_replce would pass for that of an action which the log never takes."""
    columns = {cells.fold(label): column for label, column in table.prefixed(ALLOWED).items()}
    known = {cells.fold(str(action)): action for action in actions} if columns else {}
    for written in sorted(columns.keys() - known.keys()):
        meant = [known[word] for word in known if word not in columns and is_slip(written, word)]
        if meant and columns[written] not in (*roles.ignored, *(roles.state or ())):
            raise InputError(
                f"{table.name}: column {shown(columns[written])} names no action of the log. If it means "
                f"{shown(meant[0])}, spell it so. Otherwise leave it out with --ignore."
            )
