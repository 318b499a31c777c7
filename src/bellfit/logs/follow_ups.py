"""The mark of a follow-up measurement in a table of one row a person, such as `pain_4` beside `pain_0`.

A lone column that goes with the action may as well be its cause. But a cause passes its link with the action on to the
earlier measurement, and an effect does not: that one is balanced alone, and unbalanced given the later (a collider).
"""

import re

import numpy as np

from bellfit.logs.leak_design import Design, Regression, Slope
from bellfit.logs.leak_marks import Mark

_SURE = 5.0  # standard errors, as for the other marks
_UNBALANCED = 3.0
_STEM = re.compile(r"[^\W\d_]{2,}")


def _earlier_measurements(design: Design, column: int) -> list[int]:
    """Two unrelated causes of the action can cancel by chance, so the names must show one measure taken twice."""
    stems = [_STEM.match(one.name.lower()) if one.categories is None else None for one in design.log.schema.columns]
    names = [stem and stem.group() for stem in stems]
    if names[column] is None or len(set(names)) == 1:  # One stem for all, as in `feature_1`, says nothing.
        return []
    return [other for other, name in enumerate(names) if name == names[column] and other != column]


def _link(design: Design, column: int, given: list[int]) -> float:
    """Return the largest t statistic of an action for the column, given the other actions and these columns."""
    links = []
    for index, action in enumerate(design.actions):
        rest = Regression(np.zeros((1, len(design))), np.delete(design.actions, index, 0), design.states[given])
        links.append(abs(Slope.of(rest.residuals(design.states[column]), rest.residuals(action)).t))
    return max(links)


def _is_follow_up(design: Design, column: int, sure: float = _SURE) -> bool:
    others = _earlier_measurements(design, column)
    if not others or _link(design, column, []) < _UNBALANCED:
        return False
    return any(
        _link(design, column, [other]) > sure
        and _link(design, other, []) < min(_UNBALANCED, _link(design, other, [column]) / 2)
        and _link(design, other, [column]) > _UNBALANCED
        for other in others
    )


def _screen(design: Design) -> list[int]:
    if design.follows.any():  # Then the rows themselves show what came before.
        return []
    return [column for column in design.ranked.tolist() if _is_follow_up(design, column, _UNBALANCED)]


FOLLOW_UP = Mark(_screen, _is_follow_up, "goes with the action in {action}, though another measurement of it does not")
