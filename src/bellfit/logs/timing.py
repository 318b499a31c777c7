"""The time between rows: for the discount, and for an export that ends on one date."""

import re
from dataclasses import replace

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError
from bellfit.logs.log import Log
from bellfit.logs.order import Order, seconds

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800, "mo": 2_629_746, "y": 31_556_952}
_MAX_IDLE_GAPS = 3.0  # Records that stop with the export stop, in the median, within so many mean gaps of its end.
_MIN_SEEN_SHARE = 0.01  # caps the weight of a gap that is nearly as long as the export
_SHORT_QUANTILE = 0.05
_LONG_QUANTILE = 0.995
_STRATUM_ROWS = 500
_MAX_STRATA = 8
_MAX_COLUMNS = 20


def row_times(order: Order, step: str | None) -> tuple[Floats | None, bool]:
    """Return each row's step as a number, or None where steps are only names, and whether it counts seconds."""
    if order.steps is not None or step is None:
        return None if order.steps is None else order.steps.astype(float), False
    try:
        return order(seconds(order.table, step)), True
    except InputError:  # Periods such as 2024Q1, and dates whose day and month may be swapped, give only an order.
        return None, False


def unit_of_time(per: str | float, times: Floats | None, are_dates: bool) -> float:
    """Read "1d" for dates, or "7" for numeric steps."""
    if times is None:
        raise InputError("--per needs the time of each row. Name a column of numbers or of dates with --step.")
    match = re.fullmatch(r"(\d*\.?\d+(?:e-?\d+)?)?\s*([a-z]*)", str(per).strip().lower())
    size = float(match[1] or 1) if match and any(match.groups()) else 0.0
    if match and size > 0 and (match[2] in _SECONDS if are_dates else not match[2]):
        return size * _SECONDS.get(match[2], 1)
    mend = f"a length of time, such as 1d, in one of {', '.join(_SECONDS)}" if are_dates else "a number above 0"
    raise InputError(f"--per is {per!r}, and the steps are {'dates' if are_dates else 'numbers'}. Give {mend}.")


def gaps_between(log: Log, times: Floats) -> Floats:
    """Return the time from each transition to its next row: 0 at a termination, and NaN without such a row."""
    following = np.append(times, np.full(len(log.states) - len(times), np.nan))[log.next_point]
    return np.where(log.terminated, 0.0, following - times[log.point])


def correct_export_window(log: Log, times: Floats) -> Log:
    """Where the records all stop because the export does, weigh each row for the chance that its gap fits in.

    A row's next row is missing if it would have come after that end, which hides the long gaps. So a row with a gap
    of t weighs 1 over the share of rows with at least t left (Lin, Sun and Ying, 1999). The shares are taken among
    like rows, since later steps have less time left. Those that can seldom show a long gap count for less.
    """
    gaps = gaps_between(log, times)
    passing = ~log.terminated
    if not (len(log.cut_off) and passing.any()) or np.isnan(gaps).any() or np.ptp(gaps[passing]) <= 0.2 * gaps.max():
        return log
    left = times.max() - times
    if np.median(left[log.cut_off]) > _MAX_IDLE_GAPS * gaps[passing].mean():
        return log
    rows = np.append(log.point, log.cut_off)
    stratum = _strata(log, rows, left[rows])
    long_gap = np.quantile(gaps[passing], _LONG_QUANTILE)
    weight = np.ones(log.transitions)
    for index in np.unique(stratum):
        own = np.sort(left[rows[stratum == index]])
        is_own = stratum[: log.transitions] == index
        seen_shares = 1 - np.searchsorted(own, np.append(gaps[is_own], long_gap)) / len(own)
        weight[is_own] = max(seen_shares[-1], _MIN_SEEN_SHARE) / np.maximum(seen_shares[:-1], _MIN_SEEN_SHARE)
    note = "The records stop with the export, which hides long gaps between rows. Those that it shows weigh more."
    weighted = log.weighted(weight / weight.mean())
    return replace(weighted, cut_off=log.cut_off[:0], notes=(*log.notes, note))


def _strata(log: Log, rows: Ints, left: Floats) -> Ints:
    """Sort rows by the time left that their step and their state predict."""
    steps = rows - log.starts[log.point_episode[rows]]
    states = log.observed.states[rows][:, :_MAX_COLUMNS]
    design = np.column_stack([np.ones(len(rows)), steps, np.log1p(steps), np.nan_to_num(states)])
    predicted = design @ np.linalg.lstsq(design, left)[0]
    strata = int(np.clip(len(rows) // _STRATUM_ROWS, 1, _MAX_STRATA))
    return np.searchsorted(np.quantile(predicted, np.arange(1, strata) / strata), predicted)


def discount_a_row(log: Log, gamma: float) -> float:
    """Return the discount over a short gap. It bounds the values, and `with_carry` scales it to each row's own."""
    if log.elapsed is None or log.terminated.all():
        return gamma
    return float(gamma ** np.quantile(log.elapsed[~log.terminated], _SHORT_QUANTILE))


def with_carry(gamma: float, row_gamma: float, log: Log) -> Log:
    return log if log.elapsed is None or not row_gamma else replace(log, carry=gamma**log.elapsed / row_gamma)
