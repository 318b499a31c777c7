"""Running a method until its error is proven small, in spite of floating point."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.kernels import blocks
from bellfit.base.progress import Progress, silent
from bellfit.mdp.chain import Chains
from bellfit.mdp.graph import end_components
from bellfit.mdp.greedy import Greedy, enclosure
from bellfit.mdp.methods import EXACT_SHRINK, Method, automatic
from bellfit.mdp.rows import UNIT_ROUNDOFF, Rows

# A policy whose episodes are longer than this is too ill-conditioned to start from.
LONG_EPISODE = 1e8
# A value within this share of the largest prize counts as winning it.
NEARLY_CERTAIN = 5e-8


@dataclass(frozen=True, eq=False)
class Proven:
    v: Floats
    policy: Ints  # rows
    bound: float
    residual: float  # the largest of |T v - v|, less any constant that a shift removed


def solve_discounted(rows: Rows, method: Method, tol: float, progress: Progress) -> Proven:
    """Aim for `tol`, and return what can be proven."""
    greedy, gamma = Greedy(rows), rows.gamma
    backup = method(greedy, rows.rewards[greedy.policy], 1.8 * tol * (1 - gamma) / (gamma or 1), progress)
    shift, bound = enclosure(rows, backup)
    if bound > tol > 2 * backup.rounding / (1 - gamma):  # Rounding took more than the tenth that was left for it.
        backup = method(greedy, backup.v + shift, tol * (1 - gamma) / 2, progress)
        shift, bound = enclosure(rows, backup)
    return Proven(backup.v + shift, greedy.policy, bound, backup.high - backup.low)


def solve_undiscounted(rows: Rows, method: Method, proper: Ints, progress: Progress) -> Proven:
    """Solve a shortest-path problem as closely as possible, from a policy that surely stops."""
    steps = Chains(rows).solve(proper, np.ones(rows.states), 1e-3)
    if not 0 < steps.min() <= steps.max() < LONG_EPISODE:
        hurried = replace(rows, rewards=np.full(len(rows.rewards), -1.0), gamma=1 - 1 / LONG_EPISODE)
        proper = solve_discounted(_with_a_sink(hurried), automatic, 1.0, progress).policy[:-1]
    found = _from_policy(rows, method, proper, progress)
    if not found.bound <= NEARLY_CERTAIN * np.abs(found.v).max():
        return min(found, _toward_a_prize(rows, method, proper, progress) or found, key=lambda each: each.bound)
    return found


def _going(rows: Rows) -> Bools:
    return np.diff(rows.matrix.indptr) > 0


def _with_a_sink(rows: Rows) -> Rows:
    """Send the rows that stop to one more state, which absorbs, so that all rows sum to one."""
    matrix = sparse.block_array([[rows.matrix, (~_going(rows))[:, None] * 1.0], [None, np.ones((1, 1))]], format="csr")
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
        if end_components(rows, near & _going(rows))[0].any():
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


def _toward_a_prize(rows: Rows, method: Method, proper: Ints, progress: Progress) -> Proven | None:
    """Handle a model that pays only on ending, where ties let a policy linger almost for ever and still win.

    No value exceeds the largest prize, so the states that nearly surely win it need no other upper bound. A tiny toll
    on each step breaks the ties toward a quick policy, whose value then lies above the tolled one.
    """
    final = (np.diff(rows.first) == 1) & ~_going(rows)[rows.first[:-1]]
    ending, paying = rows.matrix @ (final * 1.0), rows.rewards > 0
    if not paying.any() or not ending[paying].all():
        return None
    prize = float((rows.rewards[paying] / ending[paying]).max())
    toll = 32 * (rows.rounding(prize) + rows.sum_error * prize)
    tolled = _from_policy(replace(rows, rewards=rows.rewards - toll * _going(rows)), method, proper, progress)
    if tolled.residual > toll:
        return None
    undecided = (tolled.v < prize * (1 - NEARLY_CERTAIN))[rows.owner]
    rest = replace(
        rows,
        matrix=sparse.csr_array(sparse.diags_array(undecided * 1.0) @ rows.matrix),
        rewards=np.where(undecided, rows.rewards, tolled.v[rows.owner]),
    )
    return replace(tolled, bound=_bound_by_length(rest, tolled.v, 2 * toll) + NEARLY_CERTAIN * prize + toll)


def refine(rows: Rows, rough: Proven, tol: float, progress: Progress) -> Proven:
    """Solve for what is left, where rounding times the horizon exceeds `tol`.

    With the rewards r + gamma P v - v, formed in extended precision, the optimal values are v* - v. Those are tiny,
    and so is their rounding.
    """
    v, advantages = rough.v.astype(np.longdouble), np.empty(len(rows.rewards))
    for part in blocks(len(advantages), max(1, 10**6 * len(advantages) // max(rows.matrix.size, 1))):
        following = rows.matrix[part].astype(np.longdouble) @ v
        advantages[part] = rows.rewards[part] + rows.gamma * following - v[rows.owner[part]]
    size, shaped = float(np.abs(rough.v).max()), replace(rows, rewards=advantages)
    noise = rows.rounding(size) * float(np.finfo(np.longdouble).eps / np.finfo(float).eps)
    if rows.gamma < 1:
        rest = solve_discounted(shaped, automatic, tol / 2, progress)
        rest = replace(rest, bound=rest.bound + noise / max(1 - rows.gamma - rows.sum_error, UNIT_ROUNDOFF**2))
    else:
        rest = _from_policy(shaped, automatic, rough.policy, progress, noise)
    refined = replace(rest, v=rough.v + rest.v, bound=rest.bound + 2 * UNIT_ROUNDOFF * size)
    return refined if refined.bound < rough.bound else rough
