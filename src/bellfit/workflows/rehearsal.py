"""Choosing and tuning a policy by replaying it through the log, where the dynamics are deterministic.

There, fits with nearly equal values differ in slow drifts that take a policy out of the log, which only a replay shows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bellfit.approx.blend import BlendFunction
from bellfit.approx.features import PolynomialMap, monomials
from bellfit.approx.linear import LinearFunction
from bellfit.approx.standardiser import Standardiser
from bellfit.approx.support import eligible_actions
from bellfit.base.arrays import Floats, Ints
from bellfit.base.progress import Progress
from bellfit.diagnostics.valuation import Valuer
from bellfit.policies.policy import Policy, greedy

_STARTS = 12
_VOUCHED = 0.2  # A replay speaks for a policy whose discounted chance of leaving the log is below this.
_ROUNDS, _TILTS, _STARTS_A_TILT, _FINALISTS = 4, 40, 4, 5
_TILT_SIZES = (0.02, 0.6)  # times the typical difference between actions
_WORTHWHILE = 2e-4  # of the attainable range

Choose = Callable[[Floats, Ints, Ints], Ints]
"""From states, a logged point like each, and the number of the policy that acts in each, to actions."""


def _bounds(
    valuer: Valuer, choose: Choose, policies: int, starts: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Replay all policies from the same starts. Return each one's worst value, and its chance of leaving the log."""
    assert valuer.replay is not None
    log, one_hot = valuer.log, np.eye(len(valuer.log.actions))
    paths = valuer.replay.paths(
        lambda states, like, episodes: one_hot[choose(states, like, episodes // starts)],
        np.zeros((len(log.states), len(log.actions))),
        valuer.gamma,
        np.tile(rng.choice(log.starts, starts), policies),
        rng,
    )
    worst = paths.returns - paths.assumed + paths.left * valuer.bounds.low
    return worst.reshape(policies, -1).mean(axis=1), paths.left.reshape(policies, -1).mean(axis=1)


def best_in_replay(valuer: Valuer, policies: list[Policy], rng: np.random.Generator) -> tuple[int, bool]:
    """Return the best policy, and whether the replay speaks for it. An earlier one stays unless it is surely beaten."""
    allowed = valuer.log.allowed

    def choose(states: Floats, like: Ints, owner: Ints) -> Ints:
        actions = np.zeros(len(states), np.int64)
        for index in np.unique(owner):
            own = owner == index
            actions[own] = policies[index].choose(states[own], None if allowed is None else allowed[like[own]])
        return actions

    worst, left = _bounds(valuer, choose, len(policies), _STARTS, rng)
    to_beat = worst + np.where(left > _VOUCHED, left * (valuer.bounds.high - valuer.bounds.low) / 2, 0)
    best = 0
    for challenger in range(1, len(policies)):
        best = challenger if worst[challenger] > to_beat[best] else best
    return best, bool(left[best] <= _VOUCHED)


def tilted(valuer: Valuer, policy: Policy, rng: np.random.Generator, progress: Progress) -> Policy:
    """Add to the policy's values the linear term that raises its worst replayed value most, by random search."""
    log, support = valuer.log, policy.support
    assert support is not None
    standardiser = Standardiser.of(log.schema, log.states).weighted(valuer.relevant.astype(float))
    features = PolynomialMap(standardiser, monomials(len(standardiser.column), 1))
    shape = (len(features.terms), len(log.actions))
    scale = policy.function(log.states[:: 1 + len(log.states) // 2000]).std(axis=1).mean() / np.sqrt(shape[0])

    def worst_values(tilts: Floats, starts: int) -> Floats:
        def choose(states: Floats, like: Ints, owner: Ints) -> Ints:
            q = policy.function(states) + np.einsum("ef,efa->ea", features(states), tilts[owner])
            allowed = None if log.allowed is None else log.allowed[like]
            return greedy(q, eligible_actions(support(states), allowed, policy.min_rows))

        return _bounds(valuer, choose, len(tilts), starts, rng)[0]

    worthwhile = _WORTHWHILE * (valuer.bounds.high - valuer.bounds.low)
    elite = np.zeros((1, *shape))
    for done in range(_ROUNDS):
        progress("rehearsing", done, _ROUNDS + 1)
        sizes = scale * np.exp(rng.uniform(np.log(_TILT_SIZES[0]), np.log(_TILT_SIZES[1]), (_TILTS, 1, 1)))
        tilts = np.concatenate(
            [elite, elite[rng.integers(len(elite), size=_TILTS)] + sizes * rng.normal(size=(_TILTS, *shape))]
        )
        values = worst_values(tilts, _STARTS_A_TILT)
        order = np.argsort(-values, kind="stable")[:_FINALISTS]
        settled = values[order[-1]] < values[: len(elite)].min() + worthwhile
        elite = tilts[order]
        if settled:
            break
    finalists = np.concatenate([np.zeros((1, *shape)), elite, elite.mean(axis=0, keepdims=True)])
    values = worst_values(finalists, 2 * _STARTS)
    if values.max() < values[0] + worthwhile:
        return policy
    tilt = LinearFunction(features, finalists[values.argmax()])
    return replace(policy, function=BlendFunction((policy.function, tilt), np.ones(2)))
