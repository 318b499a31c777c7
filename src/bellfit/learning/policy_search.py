"""Choosing and tuning a policy by rollouts in a model, where the dynamics are deterministic.

There, fits with nearly equal values differ in slow drifts out of the log, which only a rollout shows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bellfit.approx.blend import BlendFunction
from bellfit.approx.features import PolynomialMap, monomials
from bellfit.approx.linear import LinearFunction
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.progress import Progress
from bellfit.base.statistics import spaced
from bellfit.learning.settings import SETTINGS
from bellfit.ope.structure import LogStructure
from bellfit.policies.policy import Policy

_SCALE_POINTS = 2000

Choose = Callable[[Floats, Bools | None, Ints], Ints]
"""From states, what is allowed in each, and the number of the policy that acts in each, to actions."""


def _worst_values(
    structure: LogStructure, choose: Choose, policies: int, starts: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Play all policies from the same starts. Return each one's worst value, and its chance of leaving the log."""
    assert structure.model is not None
    log = structure.log
    one_hot = np.eye(len(log.actions))

    def probabilities(states: Floats, like: Ints, episodes: Ints) -> Floats:
        return one_hot[choose(states, None if log.allowed is None else log.allowed[like], episodes // starts)]

    no_values = np.zeros((len(log.states), len(log.actions)))
    points = np.tile(rng.choice(log.starts, starts), policies)
    paths = structure.model.paths(probabilities, no_values, structure.gamma, points, rng)
    worst = paths.returns - paths.assumed + paths.exit_chance * structure.bounds.low
    return worst.reshape(policies, -1).mean(axis=1), paths.exit_chance.reshape(policies, -1).mean(axis=1)


def best_in_rollouts(structure: LogStructure, policies: list[Policy], rng: np.random.Generator) -> tuple[int, bool]:
    """Return the best policy, and whether it stays in the log. An earlier one is kept unless it is surely beaten."""

    def choose(states: Floats, allowed: Bools | None, owner: Ints) -> Ints:
        actions = np.zeros(len(states), np.int64)
        for index in np.unique(owner):
            own = owner == index
            actions[own] = policies[index].choose(states[own], None if allowed is None else allowed[own])
        return actions

    worst, exit_chance = _worst_values(structure, choose, len(policies), SETTINGS.search_starts, rng)
    stays_inside = exit_chance <= SETTINGS.max_exit_chance
    to_beat = worst + np.where(stays_inside, 0, exit_chance * structure.bounds.span / 2)
    best = 0
    for challenger in range(1, len(policies)):
        best = challenger if worst[challenger] > to_beat[best] else best
    return best, bool(stays_inside[best])


def search_around(structure: LogStructure, policy: Policy, rng: np.random.Generator, progress: Progress) -> Policy:
    """Add to the policy's values the linear term that raises its worst value most, by an evolution strategy."""
    log = structure.log
    standardiser = Standardiser.of(log.schema, log.states).weighted(structure.relevant.astype(float))
    features = PolynomialMap(standardiser, monomials(len(standardiser.column), 1))
    shape = (len(features.terms), len(log.actions))
    some_states = log.states[spaced(np.arange(len(log.states)), _SCALE_POINTS)]
    scale = policy.function(some_states).std(axis=1).mean() / np.sqrt(shape[0])

    def worst_values(terms: Floats, starts: int) -> Floats:
        def choose(states: Floats, allowed: Bools | None, owner: Ints) -> Ints:
            q = policy.function(states) + np.einsum("ef,efa->ea", features(states), terms[owner])
            return policy.best(q, states, allowed)

        return _worst_values(structure, choose, len(terms), starts, rng)[0]

    worthwhile = SETTINGS.worthwhile_gain * structure.bounds.span
    count = SETTINGS.perturbations
    smallest, largest = np.log(SETTINGS.perturbation_sizes)
    elite = np.zeros((1, *shape))
    for done in range(SETTINGS.search_rounds):
        progress("tuning the policy", done, SETTINGS.search_rounds + 1)
        sizes = scale * np.exp(rng.uniform(smallest, largest, (count, 1, 1)))
        offspring = elite[rng.integers(len(elite), size=count)] + sizes * rng.normal(size=(count, *shape))
        terms = np.concatenate([elite, offspring])
        values = worst_values(terms, SETTINGS.starts_a_perturbation)
        order = np.argsort(-values, kind="stable")[: SETTINGS.finalists]
        has_settled = values[order[-1]] < values[: len(elite)].min() + worthwhile
        elite = terms[order]
        if has_settled:
            break
    finalists = np.concatenate([np.zeros((1, *shape)), elite, elite.mean(axis=0, keepdims=True)])
    values = worst_values(finalists, 2 * SETTINGS.search_starts)
    if values.max() < values[0] + worthwhile:
        return policy
    term = LinearFunction(features, finalists[values.argmax()])
    return replace(policy, function=BlendFunction((policy.function, term), np.ones(2)))
