"""A known model with a data distribution: the source of every offline instance's data and truth."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from bellfit.approx.finite import Finite
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.logs.log import Log
from bellfit.logs.read import in_memory, read_log
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.solver import solve

MAX_ROWS = 100_000_000
Seed = int | np.random.Generator


class Rows(NamedTuple):
    """The rows that can occur, each with its probability."""

    state: Ints
    action: Ints
    reward: Floats
    next_state: Ints
    probability: Floats

    def take(self, index: Ints | Bools) -> "Rows":
        return Rows._make(column[index] for column in self)


@dataclass(frozen=True, eq=False)
class OfflineProblem:
    """Rows (s, a, r, s') are drawn independently, with (s, a) from `mu`."""

    mdp: FiniteMDP
    mu: Floats  # (states, actions)
    features: Floats | None = None  # (states, d), where the problem is one of linear evaluation
    functions: Finite | None = None  # where it comes with a finite class
    bernoulli: bool = False  # whether a reward is a draw of 0 or 1, or the mean itself

    def __post_init__(self) -> None:
        mdp = self.mdp
        mu = self.mu
        if mdp.horizon is not None or not mdp.allowed.all():
            raise InputError("The model must allow every action and have no horizon. Put the step in the state.")
        if np.shape(mu) != mdp.rewards.shape or not (np.min(mu) >= 0 and np.isclose(np.sum(mu), 1)):
            raise InputError(f"mu must be a distribution of the shape {mdp.rewards.shape}.")
        if self.bernoulli and not 0 <= mdp.rewards.min() <= mdp.rewards.max() <= 1:
            raise InputError("Bernoulli rewards need means from 0 to 1.")

    @cached_property
    def q(self) -> Floats:
        """The optimal action values. With one action they are that policy's values."""
        return solve(self.mdp, tol=1e-10).q

    @cached_property
    def law(self) -> Rows:
        moves = self.mdp.stage().outcomes()
        pair = np.repeat(np.arange(self.mu.size), np.diff(moves.first))
        following = moves.next_states
        reward = moves.rewards
        probability = self.mu.ravel()[pair] * moves.probabilities
        if self.bernoulli:
            probability = np.concatenate([probability * (1 - reward), probability * reward])
            reward = np.repeat([0.0, 1.0], len(pair))
            pair = np.tile(pair, 2)
            following = np.tile(following, 2)
        kept = probability > 0
        state, action = np.divmod(pair[kept], self.mdp.n_actions)
        return Rows(state, action, reward[kept], following[kept], probability[kept] / probability.sum())

    def counts(self, rows: int, seed: Seed | None, *, even: bool = False) -> Ints:
        """Draw how often each row of `law` occurs. With no seed, round the expected counts instead.

        With `even`, each pair gets its exact share of the rows, and only what follows it is random.
        """
        check_count("rows", rows, maximum=2**53)
        probability = self.law.probability
        if seed is None:
            return np.round(rows * probability).astype(np.int64)
        rng = np.random.default_rng(seed)
        if not even:
            return rng.multinomial(rows, probability)
        counts = np.zeros(len(probability), np.int64)
        pairs = self.law.state * self.mdp.n_actions + self.law.action
        order = np.argsort(pairs, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(pairs[order])) + 1):
            share = probability[own].sum()
            counts[own] = rng.multinomial(round(rows * share), probability[own] / share)
        return counts

    def frame(self, rows: int, seed: Seed | None = 0, *, even: bool = False) -> pl.DataFrame:
        """Draw a table of loose transitions. With no seed, each row occurs its expected number of times."""
        check_count("rows", rows, maximum=MAX_ROWS)
        drawn = np.repeat(np.arange(len(self.law.state)), self.counts(rows, seed, even=even))
        if seed is not None:
            drawn = np.random.default_rng(seed).permutation(drawn)
        table = pl.DataFrame({name: getattr(self.law, name)[drawn] for name in Rows._fields[:-1]})
        return table.with_columns(terminated=self.mdp.terminal[self.law.next_state[drawn]])

    def log(self, rows: int, seed: Seed | None = 0, *, even: bool = False) -> Log:
        return in_memory(read_log(self.frame(rows, seed, even=even), categorical=["state"]))

    def bellman_error(self, q: Floats) -> float:
        """Return the squared norm of q - Tq under `mu`."""
        backed_up = self.mdp.stage().backup(q.max(axis=1) * ~self.mdp.terminal, self.mdp.gamma)
        return float(np.sum(self.mu * (q - backed_up) ** 2))


def data_distance(one: OfflineProblem, other: OfflineProblem, *, aliased: bool = False) -> float:
    """Return the total variation between two laws of a row. With `aliased`, a state shows only its features."""
    seen = []
    for problem in (one, other):
        law = problem.law
        names = np.arange(problem.mdp.n_states)[:, None]
        view = problem.features if aliased and problem.features is not None else names
        seen.append(np.column_stack([view[law.state], law.action, law.reward, view[law.next_state]]))
    kinds = np.unique(np.vstack(seen).round(12) + 0.0, axis=0, return_inverse=True)[1].ravel()
    return float(np.abs(np.bincount(kinds, np.append(one.law.probability, -other.law.probability))).sum() / 2)
