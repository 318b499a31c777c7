"""Refusing state columns that were written after the row's action."""

from collections.abc import Iterator, Sequence

from bellfit.base.errors import InputError
from bellfit.logs.follow_ups import FOLLOW_UP
from bellfit.logs.leak_copies import exact_leaks
from bellfit.logs.leak_design import Design
from bellfit.logs.leak_marks import AMOUNT, NOISY_COPY, OWN_ACTION, SECOND_OUTCOME, UNBALANCED, changes_answer
from bellfit.logs.log import Log
from bellfit.logs.roles import Roles
from bellfit.tables.table import shown

_ENOUGH = 30  # With fewer rows, a pattern may be chance.
_SCREENED = 2_000  # rows
_TESTED = 20_000  # or a fifth of the log if that is more, so that a test costs less than the reading did


def refuse_leaks(log: Log, roles: Roles, source: str) -> None:
    """Raise an error that names a column which seems to be known only after the action."""
    columns = [
        index
        for index, column in enumerate(log.schema.columns)
        if index != log.schema.clock and column.name not in log.optional_adjusting
    ]
    if log.transitions < _ENOUGH:
        return
    for column, finding in _leaks(log, roles, columns):
        name = shown(log.schema.columns[column].name)
        is_adjusting = column >= len(log.schema.observed.columns)
        raise InputError(
            f"{source}: column {name} {finding}, so it seems to leak what is not known before the action. Leave it "
            f"out {'of --adjust, and ignore it ' * is_adjusting}with --ignore {name}. If it is known beforehand, list "
            "all the state columns in --state."
        )


def _leaks(log: Log, roles: Roles, columns: Sequence[int]) -> Iterator[tuple[int, str]]:
    is_alone = len(columns) < 2  # A lone column may well fix the action and the reward.
    if not is_alone:
        yield from exact_leaks(log, roles, columns)
    sample = Design.of(log, _SCREENED)
    if len(sample.contrasted) < 2:
        return
    design = sample if len(sample) == log.transitions else Design.of(log, max(_TESTED, log.transitions // 5))
    marked: dict[int, str] = {}
    marks = (SECOND_OUTCOME, NOISY_COPY, OWN_ACTION, AMOUNT, UNBALANCED, FOLLOW_UP)
    for mark in (OWN_ACTION, UNBALANCED) if is_alone else marks:
        for column in mark.screen(sample):
            if column in columns and column not in marked and mark.test(design, column):
                zero = "at its commonest value" if log.schema.columns[column].categories else "zero or empty"
                marked[column] = mark.finding.format(action=shown(roles.action), reward=shown(roles.reward), zero=zero)
    # Two leaks can stand in for each other, so that only leaving out both changes the answer.
    for suspects in [*([column] for column in marked), list(marked)]:
        if suspects and changes_answer(design, suspects):
            yield suspects[0], f"{marked[suspects[0]]}, and changes the actions' estimated effects"
