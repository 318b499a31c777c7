"""The realizability hierarchy: linear MDP => every q^pi linear => q* linear => an optimal policy is linear.

Amortila's thesis proposal, equations 8 to 11. Errors are in the sup norm, over the available actions of all states.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.mdp.episodic import EndlessError
from bellfit.mdp.evaluation import evaluate_policy, policy_values
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.inputs import TOLERANCE, Condition, Place, live_pairs
from bellfit.mdp.measures.linear import Block, LinearClass, feature_table, has_theta_per_step
from bellfit.mdp.measures.linear_policy import linear_policy
from bellfit.mdp.measures.span import Fit, Span
from bellfit.mdp.solver import action_values
from bellfit.mdp.stage import Matrix

# The sizes up to which the errors are exact: deterministic policies, and entries of a block's dense transitions.
MAX_POLICIES = 1024
MAX_ENTRIES = 2 * 10**7
RANDOM_POLICIES = 8


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Each condition with its misspecification and its witness."""

    linear_policy: Condition  # the largest gap v* - q* of a greedy action, at the best theta
    linear_q: Condition  # min over theta of max |phi . theta - q*|
    linear_v: Condition | None  # the same for v*, where state features were given
    all_policies: Condition  # the same for the q of the worst policy, which is `.policy`
    linear_mdp: Condition  # the same for the reward or the worst next state's probability; `.place` is the pair


def realizability(
    mdp: FiniteMDP, features: Any, *, state_features: Any = None, theta_per_step: bool | None = None
) -> Hierarchy:
    """Decide every level of the hierarchy.

    Args:
        features: phi, as (S, A, d) or with a horizon (H, S, A, d). They count as 0 in terminal states.
        state_features: psi, as (S, d) or (H, S, d), for the linearity of v*.
        theta_per_step: whether each step of a horizon has its own parameter. By default features with a step axis
            share one parameter, and features without it get one for each step.
    """
    return hierarchy_of(LinearClass(mdp, features, theta_per_step), state_features, theta_per_step)


def hierarchy_of(linear: LinearClass, state_features: Any, theta_per_step: bool | None) -> Hierarchy:
    model = _linear_mdp(linear)
    return Hierarchy(
        linear_policy(linear),
        _fit_table(linear, linear.solution.q),
        None if state_features is None else _linear_v(linear, state_features, theta_per_step),
        _all_policies(linear, model.holds is True),
        model,
    )


def _fit_table(linear: LinearClass, q: Floats) -> Condition:
    targets = linear.rows(q)
    fits = [block.span.fit(target) for block, target in zip(linear.blocks, targets, strict=True)]
    block, worst = max(zip(linear.blocks, fits, strict=True), key=lambda pair: pair[1].error)
    holds = worst.error <= TOLERANCE * max(np.abs(target).max() for target in targets)
    theta = linear.theta([fit.theta for fit in fits])
    return Condition(bool(holds), worst.error, "exact", theta, block.place(worst.row))


def _linear_v(linear: LinearClass, state_features: Any, theta_per_step: bool | None) -> Condition:
    mdp = linear.mdp
    table, stepped = feature_table(mdp, state_features, "state_features", (mdp.n_states,))
    per_step = has_theta_per_step(mdp, stepped, theta_per_step)
    states = np.flatnonzero(~mdp.terminal)
    v = np.atleast_2d(linear.solution.v)[:, states].reshape(len(table) if per_step else 1, -1)
    blocks = table[:, states].reshape(*v.shape, -1)
    fits = [Span(block).fit(target) for block, target in zip(blocks, v, strict=True)]
    number, worst = max(enumerate(fits), key=lambda pair: pair[1].error)
    step, state = divmod(number * v.shape[1] + worst.row, len(states))
    theta = np.stack([fit.theta for fit in fits]) if per_step else worst.theta
    holds = worst.error <= TOLERANCE * np.abs(v).max()
    return Condition(bool(holds), worst.error, "exact", theta, Place(step, int(states[state])))


def worst_column(block: Block, matrix: Matrix) -> tuple[Fit, bool]:
    """Return the fit of the column farthest from the span, and whether it is proven the farthest."""
    # A column with a share in the residual of a random mix is outside the span, and if any is, one has a share.
    mix = matrix @ np.random.default_rng(0).standard_normal(matrix.shape[1])
    order = np.argsort(-np.abs(block.span.residual(mix) @ matrix))
    columns = matrix[:, order[: max(8, MAX_ENTRIES // matrix.shape[0])]].T.tocsr()

    def column(index: int) -> np.ndarray:
        entries = slice(*columns.indptr[index : index + 2])
        return np.bincount(columns.indices[entries], columns.data[entries], matrix.shape[0])

    _, fit, complete = block.span.worst_fit(column, columns.shape[0])
    return fit, fit.error <= TOLERANCE or (complete and columns.shape[0] == len(order))


def _linear_mdp(linear: LinearClass) -> Condition:
    rewards = _fit_table(linear, np.stack([linear.mdp.stage(h).rewards for h in range(linear.mdp.horizon or 1)]))
    holds, error, place, exact = rewards.holds, rewards.error, rewards.place, True
    for number in linear.distinct:
        fit, proven = worst_column(block := linear.blocks[number], linear.dynamics(number)[1])
        holds, exact = holds and fit.error <= TOLERANCE, exact and proven
        if fit.error > error:
            error, place = fit.error, block.place(fit.row)
    return Condition(holds, error, "exact" if exact else "lower bound", rewards.theta, place)


def _all_policies(linear: LinearClass, implied: bool) -> Condition:
    """The error is convex in q, and every q^pi is a mix of deterministic policies' q, so one of those is the worst."""
    mdp = linear.mdp
    optimal = dataclasses.replace(_fit_table(linear, linear.solution.q), policy=linear.solution.actions)
    if implied:
        return optimal
    choices = _choices(mdp)
    exact = np.log2(choices.sum(axis=2).clip(1)).sum() <= math.log2(MAX_POLICIES) + 1e-9
    policies = list(_every_policy(linear, choices) if exact else _some_policies(linear))
    tables = []
    for policy in policies:
        try:
            tables.append(evaluate_policy(mdp, policy).q)
        except EndlessError:  # This policy loses without bound, which no finite theta can say.
            return Condition(False, math.inf, policy=policy)
    worst = optimal
    for number, block in enumerate(linear.blocks):
        rows = [linear.rows(table)[number] for table in tables]
        index, fit, complete = block.span.worst_fit(rows.__getitem__, len(rows))
        exact = exact and complete
        if fit.error > worst.error:
            worst = dataclasses.replace(_fit_table(linear, tables[index]), policy=policies[index])
    holds = worst.error <= TOLERANCE * max(np.abs(rows).max() for table in tables for rows in linear.rows(table))
    holds = holds and (exact or _switches_stay_linear(linear, tables))
    return dataclasses.replace(worst, holds=bool(holds), kind="exact" if exact or holds else "lower bound")


def _choices(mdp: FiniteMDP) -> np.ndarray:
    """Return the (steps, S, A) actions that can change some q: those of states that some pair leads to."""
    choices = live_pairs(mdp) & ~mdp.absorbing[:, None]
    for step in range(len(choices)):
        before = mdp.stage(max(step - 1, 0))
        entered = before.advance(before.allowed.astype(float)) > 0
        choices[step] &= (entered & (step > 0 or mdp.horizon is None))[:, None]
    return choices


def _every_policy(linear: LinearClass, choices: np.ndarray) -> Iterator[np.ndarray]:
    free = choices.sum(axis=2) > 1
    for actions in itertools.product(*map(np.flatnonzero, choices[free])):
        policy = linear.solution.actions.copy()
        policy[free.reshape(policy.shape)] = actions
        yield policy


def _some_policies(linear: LinearClass) -> Iterator[np.ndarray]:
    """Yield the best policy, the least rewarding one that it suggests, and random ones both pure and mixed."""
    q, rng = linear.solution.q, np.random.default_rng(0)
    allowed = np.isfinite(q)
    yield linear.solution.actions
    yield np.where(allowed, q, np.inf).argmin(axis=-1)
    for _ in range(RANDOM_POLICIES):
        weights = allowed * rng.uniform(0.1, 1, q.shape)
        yield weights.argmax(axis=-1)
    yield weights / weights.sum(axis=-1, keepdims=True)


def _switches_stay_linear(linear: LinearClass, tables: list[Floats]) -> bool:
    """Test what a change of action adds to q: a reward in the states where the actions differ in value.

    With a random mixed policy and a random such reward, this decides the condition with probability one.
    """
    mdp, rng = linear.mdp, np.random.default_rng(1)
    allowed = np.isfinite(tables[0])
    spreads = [table.max(axis=-1) - np.where(allowed, table, np.inf).min(axis=-1) for table in tables]
    differs = np.max(spreads, axis=0) > TOLERANCE * max(np.abs(table[allowed]).max() for table in tables)
    bonus = np.broadcast_to((differs * rng.uniform(1, 2, differs.shape))[..., None], allowed.shape)
    weights = allowed * rng.uniform(0.1, 1, allowed.shape)
    policy = weights / weights.sum(axis=-1, keepdims=True)
    stages = tuple(
        dataclasses.replace(mdp.stage(step), rewards=rewards)
        for step, rewards in enumerate(bonus.reshape(-1, *mdp.allowed.shape))
    )
    q = action_values(mdp, stages, policy_values(mdp, stages, policy)[0])
    size = np.abs(q[allowed]).max()
    return all(
        np.abs(block.span.residual(rows)).max() <= TOLERANCE * size
        for block, rows in zip(linear.blocks, linear.rows(q - bonus), strict=True)
    )
