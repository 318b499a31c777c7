"""The iterations. Each improves `greedy.policy` and returns its last backup, from which the caller proves a bound.

They stop once the residual's spread is at most `spread`, or when floating point allows no more.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats
from bellfit.base.errors import ConvergenceError, LimitError
from bellfit.base.progress import Progress
from bellfit.mdp.chain import Chains
from bellfit.mdp.graph import routes
from bellfit.mdp.greedy import Backup, Greedy
from bellfit.mdp.rows import Rows
from bellfit.mdp.sweeps import sweep_in_place

Method = Callable[[Greedy, Floats, float, Progress], Backup]

MAX_SWEEPS = 10**6
MAX_PROGRAM_ENTRIES = 2 * 10**7
# How far each round evaluates its policy. Going further is wasted while the policy still changes.
ROUGH_SHRINK = 0.02
EXACT_SHRINK = 1e-10
# Rough rounds carry no proof of convergence, so exact ones take over after this many without progress.
PATIENCE = 40
# In-place sweeps a round. They begin at once up to this many entries a state, and else after the plain rounds.
SWEEPS = 3
LOCAL_ENTRIES = 40
PLAIN_ROUNDS = 12
# Up to these sizes exact rounds alone are fastest, and rounds without sweeps.
TINY_STATES = 32
SMALL_STATES = 128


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
    return _rounds(greedy, Chains(greedy.rows), v, spread, progress, EXACT_SHRINK, sweeps_from=math.inf)


def automatic(greedy: Greedy, v: Floats, spread: float, progress: Progress) -> Backup:
    """Evaluate each policy only roughly: by a series while the chains mix fast, and then by stronger means."""
    rows, chains = greedy.rows, Chains(greedy.rows)
    for count in range(PATIENCE if rows.gamma < 1 and rows.states > TINY_STATES else 0):
        if _finished(rows, backup := greedy(v), spread):
            return backup
        width, wanted = _spread(rows, backup), max(spread, backup.rounding)
        nearly_there = count > 0 and wanted > width * ROUGH_SHRINK**3
        shrink = wanted / (width or 1) / 2 if nearly_there else ROUGH_SHRINK
        step, fast = chains.by_series(greedy.policy, backup.v - v, width, shrink)
        if not fast and chains.band(greedy.policy):
            step = chains.solve(greedy.policy, backup.v - v, EXACT_SHRINK)
        v = v + step
        progress("improving the policy", count, count + 1)
        if not fast:
            break
    # A round carries news one move further. Sweeps carry it across the model, but cost more than a banded round.
    sweeps_from = math.inf if rows.dense or rows.states <= SMALL_STATES else PLAIN_ROUNDS
    if sweeps_from < math.inf and rows.matrix.size <= LOCAL_ENTRIES * rows.states and not chains.band(greedy.policy):
        sweeps_from = 0
    return _rounds(greedy, chains, v, spread, progress, ROUGH_SHRINK if rows.gamma < 1 else EXACT_SHRINK, sweeps_from)


def _rounds(
    greedy: Greedy, chains: Chains, v: Floats, spread: float, progress: Progress, shrink: float, sweeps_from: float
) -> Backup:
    """Policy iteration, as Newton's method: each round solves for the correction to v."""
    rows, count, idle, highest, narrowest = greedy.rows, 0, 0, -math.inf, math.inf
    while True:
        if count == sweeps_from and rows.gamma < 1:
            v = _from_routes(greedy, chains, v)
        if count >= sweeps_from:
            order = np.argsort(-v).astype(np.uint32)
            for _ in range(SWEEPS):
                sweep_in_place(rows.first, rows.rewards, *rows.arrays, rows.gamma, order, v)
        backup, exact = greedy(v), shrink == EXACT_SHRINK
        # Exact rounds only raise the values, so those that neither do so nor shrink the residual are rounding noise.
        total, width = v.sum() if count and exact else -math.inf, _spread(rows, backup)
        idle = 0 if total > highest or width < narrowest / 2 else idle + 1
        highest, narrowest = max(highest, total), width if width < narrowest / 2 else narrowest
        if _finished(rows, backup, spread) or (exact and idle > 3):
            return backup
        if idle > PATIENCE:
            shrink, idle = EXACT_SHRINK, 0
        v = v + chains.solve(greedy.policy, backup.v - v, shrink)
        if not np.isfinite(v).all():
            return backup
        progress("improving the policy", count := count + 1, count + 1)


def _from_routes(greedy: Greedy, chains: Chains, v: Floats) -> Floats:
    """Raise v to the value of heading for the best states, which carries their news across the model at once."""
    rows, policy = greedy.rows, greedy.policy.copy()
    routes(rows, v >= v.max(), policy)
    return np.fmax(v, chains.solve(policy, rows.rewards[policy], 1e-3))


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
