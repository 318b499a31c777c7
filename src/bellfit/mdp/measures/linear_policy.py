"""Whether some theta is greedy for optimal actions only."""

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.mdp.measures.inputs import TOLERANCE, Condition
from bellfit.mdp.measures.linear import Block, LinearClass
from bellfit.mdp.measures.span import strict_direction

# The search visits at most this many sets of constraints, and fewer where each is large.
MAX_NODES = 5000


def linear_policy(linear: LinearClass) -> Condition:
    """Return min over theta of the largest gap v*(s) - q*(s, a) of an action that is greedy for theta.

    Ties count against theta. Otherwise theta = 0 would make every model pass.
    """
    values = linear.rows(linear.solution.q)
    rounding = 2 * TOLERANCE * max(np.abs(q).max() for q in values)
    thetas, errors, places, proven = [], [], [], []
    for block, q in zip(linear.blocks, values, strict=True):
        gaps = block.best(q)[block.owner] - q
        gaps[gaps <= rounding] = 0.0
        theta, exact = _least_gap(block, gaps, block.span.fit(q).theta)
        incurred = _incurred(block, gaps, theta)
        thetas.append(theta)
        errors.append(float(incurred.max()))
        places.append(block.place(int(incurred.argmax())))
        proven.append(errors[-1] if exact else 0.0)
    error = max(errors)
    holds = True if error == 0 else False if max(proven) > 0 else None
    kind = "exact" if max(proven) == error else "upper bound"
    return Condition(holds, error, kind, linear.theta(thetas), places[errors.index(error)])  # type: ignore[arg-type]


def _incurred(block: Block, gaps: Floats, theta: Floats) -> Floats:
    scores = block.features @ theta
    greedy = scores >= block.best(scores)[block.owner] - 1e-13 * np.abs(scores).max()
    return np.where(greedy, gaps, 0.0)


def _least_gap(block: Block, gaps: Floats, theta: Floats) -> tuple[Floats, bool]:
    """Bisect over the distinct gaps. Return the best theta found, and whether no better one exists."""
    levels = np.unique(gaps)
    nodes = max(20, min(MAX_NODES, 2 * 10**7 // block.features.size))
    low, exact = 0, True
    while low < (high := int(np.searchsorted(levels, _incurred(block, gaps, theta).max()))):
        middle = (low + high) // 2
        found, decided = _search(block, gaps > levels[middle], nodes // len(levels).bit_length() + 1)
        if found is None:
            low, exact = middle + 1, decided
        else:
            theta = found
    return theta, exact


def _search(block: Block, bad: np.ndarray, nodes: int) -> tuple[Floats | None, bool]:
    """Look for a theta under which, in each state, some good action beats all the bad ones.

    A state with one good action gives linear constraints. For the others, the search branches on the winner.
    """
    span, owner = block.span, block.owner
    basis = block.features @ span.to_theta  # Equal features stay exactly equal this way.
    good = np.flatnonzero(~bad)
    alone = np.bincount(owner[good])[owner] == 1
    winners = np.zeros(len(block.first) - 1, int)
    winners[owner[good]] = good
    pending = [basis[winners[owner[bad & alone]]] - basis[bad & alone]]
    for _ in range(nodes):
        constraints = pending.pop()
        direction = strict_direction(constraints)
        if direction is not None:
            theta = span.to_theta @ direction
            wrong = np.flatnonzero(_incurred(block, bad.astype(float), theta))
            if not len(wrong):
                return theta, True
            rows = np.arange(*block.first[owner[wrong[0]] :][:2])
            rivals, choices = basis[rows[bad[rows]]], basis[rows[~bad[rows]]]
            pending += [np.vstack([constraints, best - rivals]) for best in choices[np.argsort(choices @ direction)]]
        if not pending:
            return None, True
    return None, False
