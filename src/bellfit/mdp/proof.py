"""Running a method until its error is proven small, in spite of floating point."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import blocks
from bellfit.base.progress import Progress, silent
from bellfit.mdp.chain import Chains
from bellfit.mdp.episodic import with_free_moves
from bellfit.mdp.graph import end_components
from bellfit.mdp.greedy import Greedy, enclosure
from bellfit.mdp.methods import EXACT_SHRINK, ROUGH_SHRINK, SMALL_STATES, Method, automatic
from bellfit.mdp.rows import UNIT_ROUNDOFF, Rows

# A policy whose episodes are longer than this is too ill-conditioned to start from.
LONG_EPISODE = 1e8
# A bound within this share of the values is not worth improving by other means.
CLOSE = 5e-8
# Values this near, as a share of the largest, merge. Too little leaves room to linger, and too much inflates them.
MERGING = (1e-12, 1e-10, 1e-8)


@dataclass(frozen=True, eq=False)
class Proven:
    v: Floats
    policy: Ints  # rows
    bound: float
    residual: float  # the largest of |T v - v|, less any constant that a shift removed


def solve_discounted(rows: Rows, method: Method, tol: float, progress: Progress) -> Proven:
    """Aim for `tol`, and return what can be proven."""
    greedy, gamma = Greedy(rows), rows.gamma
    start = rows.rewards[greedy.policy]
    if rows.dense and rows.states > SMALL_STATES:  # Near values first, since a backup may have to read every row.
        start = Chains(rows).by_series(greedy.policy, start, float(np.ptp(start)), ROUGH_SHRINK)[0]
    backup = method(greedy, start, 1.8 * tol * (1 - gamma) / (gamma or 1), progress)
    shift, bound = enclosure(rows, backup)
    if bound > tol > 2 * backup.rounding / (1 - gamma):  # Rounding took more than the tenth that was left for it.
        backup = method(greedy, backup.v + shift, tol * (1 - gamma) / 2, progress)
        shift, bound = enclosure(rows, backup)
    return Proven(backup.v + shift, greedy.policy, bound, backup.high - backup.low)


def solve_undiscounted(rows: Rows, method: Method, proper: Ints, progress: Progress) -> Proven:
    """Solve a shortest-path problem as closely as possible, from a policy that surely stops."""
    proper = _brisk(rows, proper, progress)
    found = _from_policy(rows, method, proper, progress)
    if found.bound <= CLOSE * np.abs(found.v).max():
        return found
    return min(found, _between_two_models(rows, method, proper, progress), key=lambda each: each.bound)


def _brisk(rows: Rows, proper: Ints, progress: Progress) -> Ints:
    """Return this policy, or the one that stops soonest if this one takes ages."""
    steps = Chains(rows).solve(proper, np.ones(rows.states), 1e-3)
    if 0 < steps.min() <= steps.max() < LONG_EPISODE:
        return proper
    hurried = replace(rows, rewards=np.full(len(rows.rewards), -1.0), gamma=1 - 1 / LONG_EPISODE)
    return solve_discounted(_with_a_sink(hurried), automatic, 1.0, progress).policy[:-1]


def _with_a_sink(rows: Rows) -> Rows:
    """Send the rows that stop to one more state, which absorbs, so that all rows sum to one."""
    matrix = sparse.block_array([[rows.matrix, ~rows.going[:, None] * 1.0], [None, np.ones((1, 1))]], format="csr")
    first = np.append(rows.first, rows.first[-1:] + 1)
    return replace(rows, first=first, rewards=np.append(rows.rewards, 0.0), matrix=matrix)


def _from_policy(rows: Rows, method: Method, proper: Ints, progress: Progress, noise: float = 0.0) -> Proven:
    greedy, v = Greedy(rows), Chains(rows).solve(proper, rows.rewards[proper], EXACT_SHRINK)
    if not np.isfinite(v).all():
        return Proven(np.zeros(rows.states), proper, math.inf, math.inf)
    v = method(greedy, v, 0.0, progress).v
    check = greedy(v)
    residual = max(check.high, -check.low) + check.rounding + rows.sum_error * float(np.abs(v).max()) + noise
    return Proven(v, greedy.policy, _bound_by_length(rows, v, residual), residual)


def _bound_by_length(rows: Rows, v: Floats, residual: float) -> float:
    """Bound the error by the residual times the longest expected episode among the nearly greedy rows.

    With w those lengths, v + residual * w is not raised by T, so it lies above v*. The greedy policy's value lies above
    v - residual * w. A row may be left out if it falls short by more than the bound itself.
    """
    if residual == 0:
        return 0.0
    gaps, margin = v[rows.owner] - (rows.rewards + rows.matrix @ v), 10 * residual
    while math.isfinite(margin):
        near = gaps <= margin
        if end_components(rows, near & rows.going)[0].any():
            break
        lengths = Greedy(replace(rows, rewards=np.where(near, 1.0, -np.inf)))
        steps = automatic(lengths, np.zeros(rows.states), 0.01, silent)
        longest = float(steps.v.max()) - min(steps.low, 0.0)
        shortfall = 1 - max(steps.high, 0.0) - steps.rounding - rows.sum_error * longest
        if not (shortfall > 0 and steps.v.min() - steps.high >= 0):
            break
        bound = residual * longest / shortfall * (1 + 1e-6)
        if not ((gaps > margin) & (gaps <= bound + 2 * residual)).any():
            return bound
        margin = 2 * (bound + 2 * residual)
    return math.inf


def _between_two_models(rows: Rows, method: Method, proper: Ints, progress: Progress) -> Proven:
    """Enclose v* where near ties let a policy linger almost for ever, so that no length bounds the error.

    From below, a tiny toll on each step breaks the ties toward a quick policy, whose value lies above the tolled one.
    From above, neighbours of nearly equal value merge, which leaves a policy nowhere to linger.
    """
    start = Chains(rows).solve(proper, rows.rewards[proper], EXACT_SHRINK)
    size = float(max(np.abs(start).max(), rows.rewards.max()))
    for _ in range(2):  # The toll must outweigh the rounding, and only a first try shows how large the values get.
        toll = 32 * (rows.rounding(size) + rows.sum_error * size)
        below = _from_policy(replace(rows, rewards=rows.rewards - toll * rows.going), method, proper, progress)
        size = float(np.abs(below.v).max())
        if below.residual <= toll:
            break
    else:
        return replace(below, bound=math.inf)
    bound = math.inf
    for share in MERGING:
        if bound > CLOSE * size and (relaxed := with_free_moves(rows, _plateaus(rows, below.v, share * size))):
            merged, nodes, way_out = relaxed
            above = _from_policy(merged, automatic, _brisk(merged, way_out, progress), progress)
            bound = min(bound, float((above.v[nodes] - below.v).max()) + above.bound + toll)
    return replace(below, bound=bound)


def _plateaus(rows: Rows, v: Floats, tolerance: float) -> Ints:
    """Label the sets of states that free, nearly greedy moves join without changing the value."""
    from scipy.sparse.csgraph import connected_components

    moves = sparse.coo_array(rows.matrix)
    free = (rows.rewards == 0) & (v[rows.owner] - rows.matrix @ v <= tolerance)
    sources = rows.owner[moves.row]
    level = free[moves.row] & (np.abs(v[sources] - v[moves.col]) <= tolerance)
    graph = sparse.csr_array((moves.data[level], (sources[level], moves.col[level])), (rows.states,) * 2)
    return connected_components(graph, directed=False)[1]


def refine(rows: Rows, rough: Proven, tol: float, progress: Progress) -> Proven:
    """Solve for what is left, where rounding times the horizon exceeds `tol`.

    With the rewards r + gamma P v - v, formed in extended precision, the optimal values are v* - v. Those are tiny,
    and so is their rounding.
    """
    size = float(np.abs(rough.v).max())
    gaps = rough.v[rows.owner] - (rows.rewards + rows.gamma * (rows.matrix @ rough.v))
    # Extended precision is slow, and a row that falls short by more than the error so far cannot be optimal.
    may_be_optimal = gaps <= 3 * (rough.bound + rows.rounding(size))
    may_be_optimal[rough.policy] = True
    kept = np.flatnonzero(may_be_optimal)
    v = rough.v.astype(np.longdouble)
    advantages = np.full(len(rows.rewards), -np.inf)
    for block in blocks(len(kept), max(1, 10**6 * len(advantages) // max(rows.matrix.size, 1))):
        part = kept[block]
        following = rows.matrix[part].astype(np.longdouble) @ v
        advantages[part] = rows.rewards[part] + rows.gamma * following - v[rows.owner[part]]
    shaped = replace(rows, rewards=advantages)
    noise = rows.rounding(size) * float(np.finfo(np.longdouble).eps / np.finfo(float).eps)
    if rows.gamma < 1:
        rest = solve_discounted(shaped, automatic, tol / 2, progress)
        rest = replace(rest, bound=rest.bound + noise / max(1 - rows.gamma - rows.sum_error, UNIT_ROUNDOFF**2))
    else:
        rest = _from_policy(shaped, automatic, rough.policy, progress, noise)
    refined = replace(rest, v=rough.v + rest.v, bound=rest.bound + 2 * UNIT_ROUNDOFF * size)
    return refined if refined.bound < rough.bound else rough
