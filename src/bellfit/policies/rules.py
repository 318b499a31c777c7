"""Policies that a person writes down: one action throughout, or an SQL expression of the state columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bellfit.base.errors import InputError
from bellfit.logs.log import Log
from bellfit.logs.schema import Label
from bellfit.policies.targets import FunctionTarget, Target, TargetPolicy, spread
from bellfit.tables.table import InputTable, listed, read_table, shown

_TOKEN = re.compile(
    r"""\s*(?:(?P<text>'(?:[^']|'')*')|(?P<quoted>"(?:[^"]|"")*"|`[^`]*`)"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<word>[^\W\d]\w*)"
    r"|(?P<sign><>|!=|<=|>=|==|\|\||[-+*/%<>=(),]))"
)
_KEYWORDS = {"CASE", "WHEN", "THEN", "ELSE", "END", "AND", "OR", "NOT", "IN", "IS", "NULL", "TRUE", "FALSE"}
_KEYWORDS |= {"BETWEEN", "LIKE", "ILIKE", "AS"}
_FUNCTIONS_OF_A_ROW = (
    *("ABS", "CAST", "CEIL", "COALESCE", "EXP", "FLOOR", "GREATEST", "IF", "IFNULL", "LEAST", "LENGTH", "LN"),
    *("LOWER", "MOD", "NULLIF", "POWER", "REPLACE", "ROUND", "SQRT", "SUBSTR", "TRIM", "UPPER"),
)
_TYPES = {"INT", "INTEGER", "BIGINT", "REAL", "FLOAT", "DOUBLE", "TEXT", "VARCHAR", "BOOLEAN", "DATE", "TIMESTAMP"}
_EXAMPLE = "CASE WHEN wear > 4 THEN 'replace' ELSE 'keep' END"
_MAX_TOKENS = 5000  # Polars walks an expression by recursion,
_MAX_ARITHMETIC = 400  # and takes time cubic in the length of a sum.


@dataclass(frozen=True)
class Always(TargetPolicy):
    """The policy that takes one action in every state."""

    label: Label

    def __post_init__(self) -> None:
        label = self.label.item() if isinstance(self.label, np.generic) else self.label
        if not isinstance(label, str | int | float) or label != label or label == "":
            raise InputError(f"Always needs the label of one action, and got {label!r}.")
        object.__setattr__(self, "label", label)

    def act(self, frame: Any) -> list[Label]:
        return [self.label] * len(frame)

    def probabilities_at(self, log: Log) -> Target:
        (code,) = log.schema.action_codes([self.label])
        label = self.label if code < 0 else log.schema.actions[code]
        return spread(log, [label], np.ones((len(log.states), 1)))

    @property
    def as_argument(self) -> str:
        return f"bellfit.Always({self.label!r})"


@dataclass(frozen=True)
class Rule(TargetPolicy):
    """The policy whose action is one SQL expression of a row's state columns.

    Polars would run a subquery, which can read any file. So it gets only tokens from a fixed list, and never a name
    that the user wrote.
    """

    sql: str

    def __post_init__(self) -> None:
        self._expression()

    def act(self, frame: Any) -> list[Label]:
        return self._labels(read_table(frame).frame).to_list()

    def probabilities_at(self, log: Log) -> Target:
        return FunctionTarget(self._labels).probabilities_at(log)

    @property
    def as_argument(self) -> str:
        return f"bellfit.Rule({self.sql!r})"

    def _expression(self) -> tuple[pl.Expr, list[str]]:
        """Return the expression of the columns c0, c1 and so on, and the names that those stand for."""
        names: dict[str, str] = {}
        tokens = [
            names.setdefault(token, f"c{len(names)}") if is_name else token for token, is_name in _tokens(self.sql)
        ]
        if sum(token in ("+", "-", "*", "/", "%", "||") for token in tokens) > _MAX_ARITHMETIC:
            raise InputError(f"The rule has over {_MAX_ARITHMETIC} signs of arithmetic. Put its score in a column.")
        try:
            return pl.sql_expr(" ".join(tokens)), list(names)
        except pl.exceptions.PolarsError as error:
            cause = _first_line(error, list(names))
            raise InputError(f"The rule is no SQL expression: {cause}. Write it like {_EXAMPLE}.") from None

    def _labels(self, frame: pl.DataFrame) -> pl.Series:
        expression, names = self._expression()
        table = InputTable(frame, "The state", lambda row: f"row {row + 1}")
        mend = "A rule may use only state columns. List it in --state, or put a label in single quotes."
        columns = [frame[table.require(name, mend)].alias(f"c{index}") for index, name in enumerate(names)]
        rows = pl.DataFrame([pl.int_range(len(frame), eager=True).alias("row"), *columns])
        try:
            labels = rows.with_columns(expression.alias("action"))["action"]
        except pl.exceptions.PolarsError as error:
            types = listed([f"{name}: {column.dtype}" for name, column in zip(names, columns, strict=True)])
            raise InputError(f"The rule fails: {_first_line(error, names)}. Its columns are {types}.") from None
        if labels.has_nulls():
            cells = dict(zip(names, rows.filter(labels.is_null()).row(0)[1:], strict=True))
            raise InputError(f"The rule gives no action for {cells}. Add an ELSE, or a case for IS NULL.")
        return labels


def _first_line(error: Exception, names: list[str]) -> str:
    def name(match: re.Match[str]) -> str:
        return names[int(match[1])] if int(match[1]) < len(names) else match[0]

    return re.sub(r"\bc(\d+)\b", name, str(error).partition("\n")[0]).rstrip(".")


def _tokens(sql: str) -> Iterator[tuple[str, bool]]:
    """Yield each token, and whether it names a column."""
    if not isinstance(sql, str) or not sql.strip():
        raise InputError(f"The rule is {sql!r}. Give one SQL expression, such as {_EXAMPLE}.")
    sql = sql.strip().removesuffix(";").rstrip()
    place = 0
    previous = ""
    for _ in range(_MAX_TOKENS):
        if place == len(sql):
            return
        match = _TOKEN.match(sql, place)
        if match is None or sql[place:].lstrip().startswith(("--", "/*")):
            raise InputError(f"The rule cannot be read from {shown(sql[place:].strip())} on. Write it like {_EXAMPLE}.")
        place = match.end()
        token = match[0].strip()
        if match["quoted"]:
            yield token[1:-1].replace('""', '"'), True
        elif match["word"]:
            yield token, _is_name(token, previous, sql[place:].lstrip()[:1])
        else:
            yield token, False
        previous = token.upper()
    raise InputError(f"The rule has over {_MAX_TOKENS:,} words. Put its actions in a column, for --target-action.")


def _is_name(word: str, previous: str, following: str) -> bool:
    upper = word.upper()
    if upper in ("SELECT", "FROM"):
        raise InputError(f"A rule is one expression of a row, with no {upper}. Write it like {_EXAMPLE}.")
    if (previous, upper) == ("DOUBLE", "PRECISION"):
        return False
    if upper in _KEYWORDS or (upper in _TYPES and (previous == "AS" or following == "'")):
        return False
    if following == "(" and upper not in _FUNCTIONS_OF_A_ROW:
        raise InputError(f"A rule cannot call {shown(word)}. It may call {', '.join(_FUNCTIONS_OF_A_ROW)}.")
    return following != "("
