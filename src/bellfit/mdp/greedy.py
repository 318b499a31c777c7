"""The Bellman backup T, applied again and again, and the error bound that one backup proves."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.mdp.rows import JOB_ENTRIES, UNIT_ROUNDOFF, Rows, extremes, jobs
from bellfit.mdp.sweeps import BATCH, best_rows, improve

# With this many sparse entries a state, it pays to follow the values within each state's reach.
WIDE_ENTRIES = 200


@dataclass(frozen=True, eq=False)
class Backup:
    v: Floats  # T applied to the values that were given
    low: float  # the least and the largest entry of the residual T v - v
    high: float
    rounding: float  # at least the floating-point error of each entry


class Greedy:
    """Backs up one value vector after another, and keeps the greedy `policy`.

    It remembers each row's last q. Since then q has risen by at most gamma times the largest rise of a value within
    its reach, and a row that falls short even so is skipped. The result is the same as if every row were read.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.policy = np.empty(rows.states, np.uint32)
        best_rows(rows.first, rows.rewards, self.policy)
        self._ceilings, self._rounding = rows.rewards.copy(), 0.0
        self._drift: Any = 0.0  # one number, or one for each state
        self._wide = len(rows.arrays[1]) >= max(WIDE_ENTRIES * rows.states, JOB_ENTRIES)
        self._last: Floats = np.zeros(rows.states)  # The rewards are the q of these values.
        room = 1 + (len(rows.rewards) if rows.states <= BATCH else BATCH * int(np.diff(rows.first).max()))
        self._jobs = [
            (np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room), *part)
            for part in jobs(rows.states, len(rows.arrays[2]))
        ]

    def __call__(self, v: Floats, out: Floats | None = None, rise: float | None = None) -> Backup:
        """Return the backup of v, which must not be changed afterwards. `rise` is max(v - last v), if known."""
        rows = self.rows
        most: Any = rise
        if self._wide and self._rounding and rows.reach is not None:  # One backup would not repay finding the reach.
            most = np.maximum.reduceat(np.append(v - self._last, 0.0), rows.reach)[::2]
        elif most is None:
            most = rows.largest_expectation(v - self._last)
        if rows.gamma == 1:
            most = (most + abs(most)) / 2  # A row that may stop does not fall with the values.
        self._drift += rows.gamma * most + (rows.sum_error + 4 * UNIT_ROUNDOFF) * abs(most) + self._rounding
        self._drift += 8 * UNIT_ROUNDOFF * abs(self._drift)
        self._last, out = v, np.empty(rows.states) if out is None else out
        drifts = (0.0, self._drift) if isinstance(self._drift, np.ndarray) else (self._drift, None)
        model = rows.first, rows.rewards, *rows.arrays, rows.gamma
        low, high, size = extremes(improve, (*model, v, self._ceilings, *drifts, self.policy, out), self._jobs)
        self._rounding = rows.rounding(size + max(-low, high))
        return Backup(out, low, high, self._rounding)


def enclosure(rows: Rows, backup: Backup) -> tuple[float, float]:
    """Return a shift and a bound with |backup.v + shift - v*| <= bound, for a discount below 1.

    MacQueen (1966): v* lies within T v + gamma / (1 - gamma) * [low, high], and so does the greedy policy's value.
    The other terms allow for rounding, and for rows that do not sum to exactly 1.
    """
    gamma, room = rows.gamma, 1 - rows.gamma - rows.gamma * rows.sum_error
    reach = gamma / (1 - gamma)
    shift = reach * (backup.low + backup.high) / 2
    if room <= 0:
        return shift, math.inf
    largest = max(-backup.low, backup.high)
    slack = (backup.rounding + reach * largest * rows.sum_error) / room + 8 * UNIT_ROUNDOFF * reach * largest
    return shift, (reach * (backup.high - backup.low) / 2 + slack) * (1 + 1e-9)
