"""The exact value and occupancy of a policy.

A policy is an integer array of actions (S,), or probabilities (S, A). With a horizon it may have a leading step axis.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats
from bellfit.base.errors import InputError
from bellfit.base.progress import silent
from bellfit.mdp.checks import SUM_TOLERANCE, numbers, take_census
from bellfit.mdp.episodic import shortest_path_form
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.methods import automatic
from bellfit.mdp.solver import Values, backward_induction, solve_endless
from bellfit.mdp.stage import Matrix, Stage

# Up to this many states an occupancy comes from dense elimination.
DENSE_STATES = 500


def action_probabilities(mdp: FiniteMDP, policy: Any) -> Floats:
    """Return a checked policy as (steps, S, A), with one step where there is no horizon."""
    given, shape, steps = numbers(policy, "policy"), mdp.allowed.shape, mdp.horizon or 1
    whole = np.asarray(policy).dtype.kind in "iu"
    if given.shape == shape[:1] or (given.shape == (steps, shape[0]) and (whole or given.shape != shape)):
        if not np.isin(given, np.arange(mdp.n_actions)).all():
            raise InputError(f"A policy's actions must be indices from 0 to {mdp.n_actions - 1}.")
        given = (given[..., None] == np.arange(mdp.n_actions)) * 1.0
    if given.shape not in (shape, (steps, *shape)):
        raise InputError(f"policy has shape {given.shape}. Give {shape[0]} actions, or probabilities of shape {shape}.")
    given = given.reshape(-1, *shape)
    allowed = np.stack([stage.allowed for stage in mdp.stages])
    unsaid = ~(np.abs((given * allowed).sum(axis=2) - 1) <= SUM_TOLERANCE)
    if unsaid.any():  # Where nothing is left to decide, the policy need not say.
        unsaid &= ~given.any(axis=2) | mdp.terminal
        given = np.where((unsaid & _indifferent(mdp))[..., None], allowed / allowed.sum(axis=2, keepdims=True), given)
    sums = given.sum(axis=2, keepdims=True)
    for step in range(max(len(given), len(mdp.stages))):
        probabilities, named = given[step % len(given)], step if mdp.horizon else None
        if (wrong := ~((probabilities >= 0) & (np.abs(sums[step % len(given)] - 1) <= SUM_TOLERANCE))).any():
            raise InputError(f"{mdp.name(wrong.argmax(), named)}: the policy's probabilities here are no distribution.")
        if (wrong := (probabilities > 0) & ~mdp.stage(step).allowed).any():
            raise InputError(f"{mdp.name(wrong.argmax(), named)}: the policy takes this action, which is unavailable.")
    return np.broadcast_to(given / sums, (steps, *shape))


def _indifferent(mdp: FiniteMDP) -> Bools:
    """Return the (stages, S) states whose actions all agree in their backup of random values."""
    probe = np.random.default_rng(0).random(mdp.n_states)
    q = np.stack([stage.backup(probe, 1.0) for stage in mdp.stages])
    return q.max(axis=2) - np.where(q > -np.inf, q, np.inf).min(axis=2) <= 1e-14


def _following(stage: Stage, probabilities: Floats) -> Stage:
    """Return the stage with the policy as its only action."""
    chain, rewards = stage.chain(probabilities)
    allowed = np.ones((len(rewards), 1), bool)
    census, _ = take_census(chain, allowed)
    mixed = int(np.count_nonzero(probabilities, axis=1).max())  # Mixing rounded each entry, as a wider row would.
    return Stage(chain, rewards[:, None], allowed, replace(census, width=census.width + 2 * mixed))


def policy_values(mdp: FiniteMDP, stages: tuple[Stage, ...], policy: Any) -> tuple[Floats, float]:
    """Return a policy's values under these stages, and the bound on their error."""
    probabilities = action_probabilities(mdp, policy)
    steps = len(probabilities) if probabilities.strides[0] else len(stages)
    chains = tuple(_following(stages[step % len(stages)], probabilities[step]) for step in range(steps))
    if mdp.horizon is not None:
        v, _, bound = backward_induction(chains, mdp.gamma, mdp.horizon, silent)
        return v, bound
    episodes = None if mdp.gamma < 1 else shortest_path_form(chains[0], lambda s: _named(mdp, probabilities[0], s))
    found = solve_endless(chains[0], mdp.gamma, episodes, automatic, 0.0, silent)
    return np.where(mdp.terminal, 0.0, found.v), found.bound


def _named(mdp: FiniteMDP, probabilities: Floats, state: int) -> str:
    return f"Under this policy, {mdp.name(state * mdp.n_actions + int(probabilities[state].argmax()))}"


def evaluate_policy(mdp: FiniteMDP, policy: Any) -> Values:
    """Return a policy's `.v`, `.q` and `.start_value`, as closely as floating point allows."""
    return Values(mdp, *policy_values(mdp, mdp.stages, policy))


def occupancy(mdp: FiniteMDP, policy: Any) -> Floats:
    """Return where a policy spends its time, from the start distribution.

    - Discounted: (S, A), the distribution (1 - gamma) * sum_t gamma^t P(s_t = s, a_t = a).
    - With a horizon: (H, S, A), the distribution of (s_h, a_h) at each step h.
    - Episodic: (S, A), the expected number of visits before the episode ends; infinite in a loop that it never leaves.
    """
    probabilities = action_probabilities(mdp, policy)
    if mdp.horizon is None:
        visits = _visits(mdp, sparse.csr_array(mdp.stage().chain(probabilities[0])[0]))
        return np.where(probabilities[0] > 0, visits[:, None], 0.0) * probabilities[0]
    masses, here = np.empty(probabilities.shape), mdp.start
    for step in range(mdp.horizon):
        masses[step] = here[:, None] * probabilities[step]
        here = mdp.stage(step).advance(masses[step])
    return masses


def reached(graph: Matrix, sources: Floats) -> Bools:
    """Return the states to which a sparse (S, S) graph leads from the nonzero sources."""
    from scipy.sparse.csgraph import dijkstra

    return np.isfinite(dijkstra(graph > 0, indices=np.flatnonzero(sources), unweighted=True, min_only=True))


def _visits(mdp: FiniteMDP, chain: Matrix) -> Floats:
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import bicgstab, spsolve

    visits, passing = np.zeros(mdp.n_states), reached(mdp.gamma * chain, mdp.start)
    if mdp.gamma == 1:
        _, labels = connected_components(chain > 0, connection="strong")
        sources, targets = chain.nonzero()
        closed = ~np.isin(labels, labels[sources[labels[sources] != labels[targets]]])
        visits[passing & closed & ~mdp.absorbing] = np.inf
        passing &= ~closed
    start = mdp.start[passing]
    system = (sparse.eye_array(len(start), format="csr") - mdp.gamma * chain[passing][:, passing]).T
    if len(start) <= DENSE_STATES:
        found = np.linalg.solve(system.toarray(), start)
    else:  # Elimination fills in a chain that mixes fast, and that is where a Krylov method is quick.
        with np.errstate(all="ignore"):  # It may diverge, which the residual then shows.
            found, _ = bicgstab(system, start, np.ones(len(start)) / len(start), rtol=1e-14, maxiter=200)
            solved = np.abs(system @ found - start).sum() <= 1e-14 * np.abs(found).sum() < 1
        found = found if solved else spsolve(system, start)
    # A state that can be reached keeps a positive mass, because coverage turns on the difference from 0.
    visits[passing] = ((1 - mdp.gamma or 1) * found).clip(np.finfo(float).tiny)
    return visits
