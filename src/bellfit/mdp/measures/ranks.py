"""Bellman rank and witness rank. Rows are the roll-in, and columns what is tested.

With a horizon there is one matrix a step. Without one there is a single matrix, under the roll-in's occupancy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError
from bellfit.mdp.evaluation import occupancy
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.inputs import TOLERANCE, Kind, backups, candidate_tables, live_pairs, step_count
from bellfit.mdp.solver import solve_finely
from bellfit.mdp.stage import Stage


@dataclass(frozen=True, eq=False)
class Rank:
    value: int  # the largest of `by_step`
    kind: Kind
    by_step: Ints
    matrices: Floats  # (steps, roll-ins, tested): the matrices that have these ranks


def _ranks(matrices: Floats, scale: float) -> Ints:
    # The tolerance follows the values, not the matrix: one of pure rounding noise has rank 0.
    return np.linalg.matrix_rank(matrices, tol=TOLERANCE * scale)


def _roll_ins(mdp: FiniteMDP, policies: Ints) -> Floats:
    """Return the (policies, steps, S, A) occupancies of (policies, steps, S) actions."""
    masses = np.stack([occupancy(mdp, policy if mdp.horizon else policy[0]) * live_pairs(mdp) for policy in policies])
    if not (ends := np.isfinite(masses).all(axis=(1, 2, 3))).all():
        raise InputError(f"The greedy policy of candidate {ends.argmin()} never ends. Use a discount or a horizon.")
    return masses


def _at_own_actions(roll_ins: Floats, tables: Floats, policies: Ints) -> Floats:
    """Average each table over each roll-in's states, at the action of the table's own policy."""
    chosen = np.take_along_axis(tables, policies[..., None], axis=3)[..., 0]
    return np.einsum("fhs,ghs->hfg", roll_ins.sum(axis=3), chosen, optimize=True)


def _residuals(mdp: FiniteMDP, tables: Floats) -> Floats:
    return tables - np.stack([backups(mdp, tables, step) for step in range(step_count(mdp))], axis=1)


def _greedy(mdp: FiniteMDP, tables: Floats) -> Ints:
    allowed = np.stack([stage.allowed for stage in mdp.stages])
    return np.where(allowed, tables, -np.inf).argmax(axis=3)


def bellman_rank(mdp: FiniteMDP, candidates: Any, *, variant: Literal["V", "Q"] = "V") -> Rank:
    """Return the rank of B[f, g] = E[(g - T g)(s, a)], with s drawn by the greedy policy of f.

    The action is greedy for g in the V-type rank (Jiang et al., 2017), and for f in the Q-type. Ties go to the first
    action. `candidates` are Q tables, (candidates, S, A) or (candidates, H, S, A).
    """
    if variant not in ("V", "Q"):
        raise InputError(f'variant is {variant!r}. Give "V" or "Q".')
    tables = candidate_tables(mdp, candidates)
    policies, residuals = _greedy(mdp, tables), _residuals(mdp, tables)
    roll_ins = _roll_ins(mdp, policies)
    if variant == "V":
        matrices = _at_own_actions(roll_ins, residuals, policies)
    else:
        matrices = np.einsum("fhsa,ghsa->hfg", roll_ins, residuals, optimize=True)
    ranks = _ranks(matrices, max(np.abs(tables).max(), np.abs(residuals).max()))
    return Rank(int(ranks.max()), "exact", ranks, matrices)


def _total_variation(one: Stage, other: Stage) -> Floats:
    """Return the (S, A) distance between two laws of (reward, next state)."""
    laws = one.outcomes(), other.outcomes()
    pairs = np.concatenate([np.repeat(np.arange(one.rewards.size), np.diff(law.first)) for law in laws])
    next_states = np.concatenate([law.next_states for law in laws])
    rewards = np.concatenate([law.rewards for law in laws])
    rewards = np.round(rewards / (np.abs(rewards).max() or 1.0), 12)
    order = np.lexsort((rewards, next_states, pairs))
    changes = (np.diff(np.stack([pairs, next_states, rewards])[:, order], prepend=-1.0) != 0).any(axis=0)
    starts = np.flatnonzero(changes)
    excess = np.add.reduceat(np.concatenate([laws[0].probabilities, -laws[1].probabilities])[order], starts)
    return np.bincount(pairs[order][starts], np.abs(excess), one.rewards.size).reshape(one.rewards.shape) / 2


def misfits(mdp: FiniteMDP, models: Sequence[FiniteMDP]) -> tuple[Floats, Floats]:
    """Return the models' misfit matrices W and the V-type matrices B of their q*, each (steps, models, models).

    W[M, N] is the mean total variation between N and the truth, with s drawn by M's optimal policy and a by N's.
    """
    if not len(models) or any(
        (model.horizon, model.gamma) != (mdp.horizon, mdp.gamma)
        or not np.array_equal(live_pairs(model), live_pairs(mdp))
        for model in models
    ):
        raise InputError("Give one or more models with the true one's states, actions, horizon and discount.")
    tables = candidate_tables(mdp, [solve_finely(model).q for model in models])
    policies = _greedy(mdp, tables)
    distances = np.empty(tables.shape)
    for distance, model in zip(distances, models, strict=True):
        steps = range(max(len(mdp.stages), len(model.stages)))
        distance[:] = [_total_variation(mdp.stage(step), model.stage(step)) for step in steps]
    roll_ins = _roll_ins(mdp, policies)
    return _at_own_actions(roll_ins, distances, policies), _at_own_actions(roll_ins, _residuals(mdp, tables), policies)


def witness_rank(mdp: FiniteMDP, models: Sequence[FiniteMDP]) -> Rank:
    """Return the least rank of a matrix between kappa * B and W (Sun et al., 2019), or an upper bound on it.

    That minimum is hard, so each step takes the lower rank of the two ends. It is exact where it is 0, and where it is
    1 and B has a positive entry.
    """
    misfit, bellman = misfits(mdp, models)
    scale = max(np.abs(stage.rewards).max() for model in (mdp, *models) for stage in model.stages)
    misfit_ranks, bellman_ranks = _ranks(misfit, 1.0), _ranks(bellman, scale)
    ranks = np.minimum(misfit_ranks, bellman_ranks)
    exact = ranks.max() <= (bellman.max() > TOLERANCE * scale)
    matrices = np.where((misfit_ranks <= bellman_ranks)[:, None, None], misfit, bellman)
    return Rank(int(ranks.max()), "exact" if exact else "upper bound", ranks, matrices)
