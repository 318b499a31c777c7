"""Running a method until its error is proven small, in spite of floating point."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import blocks
from bellfit.base.progress import Progress, silent
from bellfit.mdp.graph import end_components
from bellfit.mdp.greedy import Backup, Greedy, enclosure
from bellfit.mdp.methods import Method, automatic, correction
from bellfit.mdp.rows import UNIT_ROUNDOFF, Rows


@dataclass(frozen=True, eq=False)
class Proven:
    v: Floats
    policy: Ints  # rows
    bound: float
    residual: float  # the largest of |T v - v|, less any constant that the shift removed


def solve_rows(rows: Rows, method: Method, tol: float, proper: Ints | None, progress: Progress = silent) -> Proven:
    """Aim for `tol`, and return what can be proven. Without a discount, `proper` is a policy that surely stops."""
    greedy = Greedy(rows)
    if proper is not None:
        backup = method(greedy, _value_of(rows, proper), 0.0, progress)
        return Proven(backup.v, greedy.policy, _undiscounted_bound(greedy, backup), max(backup.high, -backup.low))
    gamma = rows.gamma
    backup = method(greedy, rows.rewards[greedy.policy], 1.8 * tol * (1 - gamma) / (gamma or 1), progress)
    shift, bound = enclosure(rows, backup)
    if bound > tol > 2 * backup.rounding / (1 - gamma):  # Rounding took more than the tenth that was left for it.
        backup = method(greedy, backup.v + shift, tol * (1 - gamma) / 2, progress)
        shift, bound = enclosure(rows, backup)
    return Proven(backup.v + shift, greedy.policy, bound, backup.high - backup.low)


def _value_of(rows: Rows, policy: Ints) -> Floats:
    return correction(rows, policy, rows.rewards[policy])


def _undiscounted_bound(greedy: Greedy, backup: Backup, noise: float = 0.0) -> float:
    """Bound the error by the residual times the longest expected episode among the nearly greedy rows.

    With w those lengths, v + residual * w is not raised by T, so it lies above v*. The greedy policy's value lies above
    v - residual * w. A row may be left out if it falls short by more than the bound itself.
    """
    rows, v = greedy.rows, backup.v
    check = greedy(v)
    residual = max(check.high, -check.low) + check.rounding + noise
    if residual == 0:
        return 0.0
    gaps = v[rows.owner] - (rows.rewards + rows.matrix @ v)
    going, margin = np.diff(rows.matrix.indptr) > 0, 1000 * residual
    while math.isfinite(margin):
        near = gaps <= margin
        if end_components(rows, near & going)[0].any():
            break
        lengths = Greedy(replace(rows, rewards=np.where(near, 1.0, -np.inf)))
        steps = automatic(lengths, np.zeros(rows.states), 0.01, silent)
        shortfall = 1 - max(steps.high, 0.0) - steps.rounding
        if not (shortfall > 0 and steps.v.min() - steps.high >= 0):
            break
        bound = residual * (steps.v.max() - min(steps.low, 0.0)) / shortfall * (1 + 1e-6)
        if bound + residual <= margin:
            return float(bound)
        margin = 2 * (bound + residual)
    return math.inf


def refine(rows: Rows, rough: Proven, tol: float, progress: Progress) -> Proven:
    """Solve for what is left, where rounding times the horizon exceeds `tol`.

    With the rewards r + gamma P v - v, formed in extended precision, the optimal values are v* - v. Those are tiny,
    and so is their rounding.
    """
    v, advantages = rough.v.astype(np.longdouble), np.empty(len(rows.rewards))
    for part in blocks(len(advantages), max(1, 10**6 * len(advantages) // max(rows.matrix.size, 1))):
        following = rows.matrix[part].astype(np.longdouble) @ v
        advantages[part] = rows.rewards[part] + rows.gamma * following - v[rows.owner[part]]
    size = float(np.abs(rough.v).max())
    noise = rows.rounding(size) * float(np.finfo(np.longdouble).eps / np.finfo(float).eps)
    greedy = Greedy(replace(rows, rewards=advantages))
    start = np.zeros(rows.states) if rows.gamma < 1 else _value_of(greedy.rows, rough.policy)
    backup = automatic(greedy, start, tol * (1 - rows.gamma) / 2, progress)
    if rows.gamma < 1:
        shift, bound = enclosure(rows, replace(backup, rounding=backup.rounding + noise))
    else:
        shift, bound = 0.0, _undiscounted_bound(greedy, backup, noise)
    refined = Proven(rough.v + (backup.v + shift), greedy.policy, bound + 2 * UNIT_ROUNDOFF * size, rough.residual)
    return refined if refined.bound < rough.bound else rough
