"""Bellman completeness, and the inherent Bellman error max_{f in F} min_{g in G} ||g - T f||, which is not squared."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError
from bellfit.base.kernels import blocks
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.hierarchy import worst_column
from bellfit.mdp.measures.inputs import TOLERANCE, Condition, Place, backups, candidate_tables, distribution, live_pairs
from bellfit.mdp.measures.linear import Block, LinearClass
from bellfit.mdp.measures.span import strict_direction
from bellfit.mdp.stage import Matrix

# The error is exact up to this many corners to try, and the answer certain up to this many partial greedy policies.
MAX_CORNERS = 20_000
MAX_GREEDY = 5000
PROBES = 64


@dataclass(frozen=True, eq=False)
class FiniteCompleteness:
    holds: bool
    error: float
    candidate: int  # the f whose backup lies farthest from the class
    nearest: int  # the g that is nearest to that backup
    place: Place  # where they differ most


def finite_completeness(mdp: FiniteMDP, candidates: Any, *, helpers: Any = None, mu: Any = None) -> FiniteCompleteness:
    """Return the exact inherent Bellman error of a finite class.

    Args:
        candidates: the class F, as Q tables (candidates, S, A) or (candidates, H, S, A). With a horizon, each step
            picks its own g, and the error is the largest over the steps.
        helpers: the class G that must hold the backups. F itself by default.
        mu: the distribution of a root-mean-square norm. The sup norm by default.
    """
    tables = candidate_tables(mdp, candidates)
    others = tables if helpers is None else candidate_tables(mdp, helpers, "helpers")
    weights = live_pairs(mdp) * (1.0 if mu is None else np.sqrt(distribution(mdp, mu)))
    metric, worst = "chebyshev" if mu is None else "euclidean", []
    for step, weight in enumerate(weights):
        targets = (backups(mdp, tables, step) * weight).reshape(len(tables), -1)
        members, originals = np.unique((others[:, step] * weight).reshape(len(others), -1), axis=0, return_index=True)
        for part in blocks(len(targets), 256):
            distances = cdist(targets[part], members, metric)
            row = int(distances.min(axis=1).argmax())
            nearest = distances[row].argmin()
            pair = int(np.abs(targets[part][row] - members[nearest]).argmax())
            place = Place(step, *divmod(pair, mdp.n_actions))
            worst.append((float(distances[row, nearest]), part.start + row, int(originals[nearest]), place))
    found = max(worst, key=lambda each: each[0])
    return FiniteCompleteness(bool(found[0] <= TOLERANCE * np.abs(others).max()), *found)


def completeness(
    mdp: FiniteMDP, features: Any, *, radius: float | None = None, theta_per_step: bool | None = None
) -> Condition:
    """Decide whether the backup of every linear function is linear. `features` is as in `realizability`.

    The error is in the sup norm, over the f with max |f| <= radius; by default that is max |q*|. Without such a limit
    it would grow with theta for ever. The witness `.theta` is the worst f, at the step after `.place`.
    """
    if radius is not None and not 0 < radius < math.inf:
        raise InputError(f"radius is {radius}. Give a finite number above 0.")
    return completeness_of(LinearClass(mdp, features, theta_per_step), radius)


def completeness_of(linear: LinearClass, radius: float | None = None) -> Condition:
    radius = radius or max(np.abs(q).max() for q in linear.rows(linear.solution.q)) or 1.0
    parts = [_block_completeness(linear, number, radius) for number in linear.distinct]
    worst, answers = max(parts, key=lambda part: part.error), [part.holds for part in parts]
    holds = False if False in answers else None if None in answers else True
    exact = all(part.kind == "exact" for part in parts)
    return Condition(holds, worst.error, "exact" if exact else "lower bound", worst.theta, worst.place)


def _block_completeness(linear: LinearClass, number: int, radius: float) -> Condition:
    block = linear.blocks[number]
    rewards, matrix, following = linear.dynamics(number)
    matrix, span = linear.mdp.gamma * matrix, following.span
    basis = following.features @ span.to_theta
    rounding = TOLERANCE * max(radius, np.abs(rewards).max())

    def judge(points: Floats, exact: bool) -> Condition:
        def backup(index: int) -> Floats:
            return rewards + matrix @ following.best(basis @ points[index])

        index, fit, complete = block.span.worst_fit(backup, len(points))
        holds = False if fit.error > rounding else True if exact else None
        kind = "exact" if exact and complete else "lower bound"
        return Condition(holds, fit.error, kind, span.to_theta @ points[index], block.place(fit.row))  # type: ignore[arg-type]

    origin = np.zeros((1, span.rank))
    if not span.rank or worst_column(block, _merge_lookalikes(matrix, following))[0].error <= TOLERANCE:
        return judge(origin, exact=True)  # Every next value is expected linearly, so only the reward can be missed.
    corners = _corners(following, basis)
    if corners is not None:
        return judge(radius * corners, exact=True)
    probes = np.random.default_rng(0).standard_normal((PROBES, span.rank))
    probed = judge(np.vstack([origin, radius * _to_boundary(probes, basis)]), exact=False)
    if probed.holds is False:
        return probed
    decided, breaking = _search_greedy_policies(block, matrix, following, basis)
    if breaking is not None:
        found = judge(radius * _to_boundary(breaking, basis), exact=False)
        return Condition(False, found.error, found.kind, found.theta, found.place)
    return judge(origin, exact=True) if decided else probed


def _to_boundary(points: Floats, basis: Floats) -> Floats:
    return np.stack([point / np.abs(basis @ point).max() for point in points])


def _merge_lookalikes(matrix: Matrix, following: Block) -> Matrix:
    """Add up the columns of states that offer the same features, since every f values them alike."""
    kinds: dict[frozenset[bytes], int] = {frozenset([np.zeros(following.features.shape[1]).tobytes()]): 0}
    offers = np.split(following.features + 0.0, following.first[1:-1])
    labels = np.array([kinds.setdefault(frozenset(map(bytes, rows)), len(kinds)) for rows in offers])
    return matrix @ sparse.csr_array(((labels > 0).astype(float), (np.arange(len(labels)), labels)))


def _corners(following: Block, basis: Floats) -> Floats | None:
    """Return the corners of the pieces of {max |f| <= 1} on which the greedy policy is fixed, if they are few.

    On a piece the backup is affine and its distance from the span convex, so the worst f is a corner.
    """
    rank, faces = basis.shape[1], np.unique(np.vstack([basis, -basis]), axis=0)
    tie_count = sum(math.comb(int(actions), 2) for actions in np.diff(following.first))
    if math.comb(len(faces), rank) > MAX_CORNERS or tie_count > MAX_CORNERS:
        return None
    offers = np.split(basis, following.first[1:-1])
    differences = [one - other for rows in offers for one, other in itertools.combinations(rows, 2)]
    ties = np.unique(np.reshape(differences, (-1, rank)), axis=0)
    planes, levels = np.vstack([faces, ties]), np.append(np.ones(len(faces)), np.zeros(len(ties)))
    if math.comb(len(planes), rank) > MAX_CORNERS:
        return None
    chosen = np.array(list(itertools.combinations(range(len(planes)), rank)))
    chosen = chosen[np.linalg.matrix_rank(planes[chosen], rtol=1e-10) == rank]
    points = np.linalg.solve(planes[chosen], levels[chosen][..., None])[..., 0]
    points = points[(points @ faces.T).max(axis=1) <= 1 + 1e-9]
    points = np.vstack([np.zeros(rank), points])
    return points[np.unique(points.round(10) + 0.0, axis=0, return_index=True)[1]]


def _search_greedy_policies(
    block: Block, matrix: Matrix, following: Block, basis: Floats
) -> tuple[bool, Floats | None]:
    """Check P Phi_pi for each strictly greedy pi. Return whether that ended, and thetas of a pi that fails."""
    offers = [np.unique(rows, axis=0) for rows in np.split(basis, following.first[1:-1])]
    entered = matrix.sum(axis=0) > 0
    open_states = [state for state, rows in enumerate(offers) if len(rows) > 1 and entered[state]]
    chosen = np.stack([rows[0] for rows in offers])
    pending: list[tuple[Floats, tuple[Floats, ...]]] = [(basis[:0], ())]
    for _ in range(max(20, min(MAX_GREEDY, 10**9 // (matrix.nnz + block.features.size) // basis.shape[1]))):
        constraints, picks = pending.pop()
        theta = strict_direction(constraints)
        if theta is not None and len(picks) < len(open_states):
            rows = offers[open_states[len(picks)]]
            for action, row in enumerate(rows):
                pending.append((np.vstack([constraints, row - np.delete(rows, action, axis=0)]), (*picks, row)))
        elif theta is not None:
            chosen[open_states] = np.reshape(picks, (-1, basis.shape[1]))
            if np.abs(block.span.residual(matrix @ chosen)).max() > TOLERANCE * np.abs(chosen).max():
                room = (constraints @ theta).min(initial=1.0) / np.abs(constraints).max(initial=1.0)
                return True, np.vstack([theta, theta + room / 2 * np.eye(len(theta))])
        if not pending:
            return True, None
    return False, None
