"""The iterations. Each improves `greedy.policy` and returns its last backup, from which the caller proves a bound.

They stop once the residual's spread is at most `spread`, or when floating point allows no more.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import ConvergenceError, LimitError
from bellfit.base.progress import Progress
from bellfit.mdp.chain import SMALL, by_elimination, by_krylov, by_series
from bellfit.mdp.graph import routes
from bellfit.mdp.greedy import Backup, Greedy
from bellfit.mdp.rows import Rows, sweep_in_place

Method = Callable[[Greedy, Floats, float, Progress], Backup]

MAX_SWEEPS = 10**6
MAX_PROGRAM_ENTRIES = 2 * 10**7
# How far each round evaluates its policy. Going further is wasted while the policy still changes.
SERIES_SHRINK = 0.02
KRYLOV_SHRINK = 0.1
EXACT_SHRINK = 1e-10
# Rough rounds carry no proof of convergence, so exact ones take over after this many without progress.
PATIENCE = 40
SWEEPS = 1


def _spread(rows: Rows, backup: Backup) -> float:
    """Without a discount a constant residual is an error too."""
    return backup.high - backup.low if rows.gamma < 1 else max(backup.high, -backup.low)


def _finished(rows: Rows, backup: Backup, spread: float) -> bool:
    # A large constant residual would magnify the error of the rows' sums.
    centred = abs(backup.high + backup.low) * rows.sum_error <= (1 - rows.gamma) * max(spread, backup.rounding) / 16
    return _spread(rows, backup) <= max(spread, backup.rounding) and (centred or rows.gamma == 1)


def value_iteration(greedy: Greedy, v: Floats, spread: float, progress: Progress) -> Backup:
    rows = greedy.rows
    for sweep in range(MAX_SWEEPS):
        backup = greedy(v)
        if _finished(rows, backup, spread):
            break
        settled = rows.gamma < 1 and _spread(rows, backup) <= max(spread, backup.rounding)
        v = backup.v + rows.gamma / (1 - rows.gamma) * backup.low if settled else backup.v
        progress("value iteration", sweep, MAX_SWEEPS)
    return backup


def policy_iteration(greedy: Greedy, v: Floats, spread: float, progress: Progress) -> Backup:
    return _exact_rounds(greedy, v, spread, progress, in_place=False)


def _descending(v: Floats) -> Ints:
    return np.argsort(-v).astype(np.uint32)


def _sweep(rows: Rows, order: Ints, v: Floats) -> None:
    sweep_in_place(rows.first, rows.rewards, *rows.arrays, rows.gamma, order, v)


def correction(rows: Rows, policy: Ints, residual: Floats) -> Floats:
    """Return what takes v to the policy's value, given the policy's residual at v."""
    if not rows.dense and rows.states > SMALL:
        found = by_krylov(rows, policy, residual, EXACT_SHRINK)
        if found is not None:
            return found
    return by_elimination(rows, policy, residual)


def _exact_rounds(greedy: Greedy, v: Floats, spread: float, progress: Progress, in_place: bool) -> Backup:
    rows, rounds, idle = greedy.rows, 0, 0
    highest, narrowest = -np.inf, np.inf
    while not _finished(rows, backup := greedy(v), spread) and idle < 4:
        v = v + correction(rows, greedy.policy, backup.v - v)
        if not np.isfinite(v).all():
            break
        if in_place:
            _sweep(rows, _descending(v), v)
        # Values only rise, so rounds that neither raise them nor shrink the residual are rounding noise.
        total, width = v.sum(), _spread(rows, backup)
        idle = 0 if total > highest or width < narrowest / 2 else idle + 1
        highest, narrowest = max(highest, total) if rounds else highest, min(narrowest, width)
        progress("policy iteration", rounds := rounds + 1, rounds + 1)
    return backup


def automatic(greedy: Greedy, v: Floats, spread: float, progress: Progress) -> Backup:
    """Evaluate each policy only roughly: by a series while the chains mix fast, and then by a Krylov method."""
    rows = greedy.rows
    if rows.gamma < 1 and rows.states > SMALL // 4:
        fast = True
        for rounds in range(PATIENCE):
            if _finished(rows, backup := greedy(v), spread):
                return backup
            width, wanted = _spread(rows, backup), max(spread, backup.rounding)
            shrink = SERIES_SHRINK if rounds < 2 or wanted < width * SERIES_SHRINK**3 else wanted / (width or 1) / 2
            step, fast = by_series(rows, greedy.policy, backup.v - v, shrink)
            v = v + step
            progress("improving the policy", rounds, rounds + 1)
            if not fast:
                break
    large = not rows.dense and rows.states > SMALL
    if large and rows.gamma < 1:
        v = _from_routes(greedy, v)
        narrowest, idle, rounds = np.inf, 0, 0
        while idle < PATIENCE:
            order = _descending(v)
            for _ in range(SWEEPS):
                _sweep(rows, order, v)
            if _finished(rows, backup := greedy(v), spread):
                return backup
            width = _spread(rows, backup)
            narrowest, idle = (width, 0) if width < narrowest / 2 else (narrowest, idle + 1)
            step = by_krylov(rows, greedy.policy, backup.v - v, KRYLOV_SHRINK)
            if step is None:
                break
            v = v + step
            progress("improving the policy", rounds := rounds + 1, rounds + 1)
    return _exact_rounds(greedy, v, spread, progress, in_place=large)


def _from_routes(greedy: Greedy, v: Floats) -> Floats:
    """Raise v to the value of heading for the best states, which carries their news across the model at once."""
    rows, policy = greedy.rows, greedy.policy.copy()
    routes(rows, v >= v.max(), policy)
    values = by_krylov(rows, policy, rows.rewards[policy], 1e-4)
    return v if values is None else np.maximum(v, values)


def linear_program(greedy: Greedy, v: Floats, spread: float, progress: Progress) -> Backup:
    """Minimise the sum of v subject to v >= T v. HiGHS is good to about 1e-7, so its policy is then evaluated anew."""
    from scipy.optimize import linprog

    rows = greedy.rows
    if rows.matrix.size > MAX_PROGRAM_ENTRIES:
        raise LimitError(f'The linear program takes up to {MAX_PROGRAM_ENTRIES:,} probabilities. Use method "auto".')
    used = np.flatnonzero(rows.rewards > -np.inf)
    own = sparse.csr_array((np.ones(len(used)), (np.arange(len(used)), rows.owner[used])), (len(used), rows.states))
    scale = np.abs(rows.rewards[greedy.policy]).max() or 1.0
    constraints = rows.gamma * sparse.csr_array(rows.matrix[used]) - own
    program = linprog(np.ones(rows.states), constraints, -rows.rewards[used] / scale, bounds=(None, None))
    if program.status:
        raise ConvergenceError(f'The linear program failed: {program.message} Use method "auto".')
    return policy_iteration(greedy, scale * program.x, spread, progress)
