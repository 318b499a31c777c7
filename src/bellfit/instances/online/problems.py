"""Finite problems that come with a function class, for GOLF, GLOW, OLIVE and model elimination."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number
from bellfit.logs.log import Log
from bellfit.logs.read import in_memory, read_log
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.solver import solve
from bellfit.online.classes import ValueClass, check_size
from bellfit.online.episodes import Player, Search


@dataclass(frozen=True, eq=False)
class Problem:
    mdp: FiniteMDP
    functions: ValueClass  # holds Q*
    weights: tuple[Floats, ...] = ()  # for GLOW
    models: tuple[FiniteMDP, ...] = ()  # holds the truth

    @cached_property
    def optimum(self) -> float:
        return solve(self.mdp).start_value

    def loss(self, actions: Ints) -> float:
        """Return how much less than the optimum a policy (steps, states) earns."""
        return self.optimum - evaluate_policy(self.mdp, actions).start_value

    def losses(self, run: Search) -> Floats:
        """Return the exact loss of the function that each episode followed. Their sum is the regret."""
        chains, which = np.unique(run.choices, axis=0, return_inverse=True)
        return np.array([self.loss(self.functions.policy(chain)) for chain in chains])[which.ravel()]

    def log(self, episodes: int, expert_share: float = 0.5, *, seed: int = 0) -> Log:
        """Draw a log in which a share of the episodes is optimal, and the others uniform."""
        check_count("episodes", episodes, maximum=1_000_000)
        check_number("expert_share", expert_share, minimum=0, maximum=1)
        player, best = Player(self.mdp, self.functions.shape, seed), solve(self.mdp).actions
        rng, rows = np.random.default_rng(seed), []
        for episode in range(episodes):
            player.start()
            policy = best if rng.random() < expert_share else rng.integers(self.mdp.n_actions, size=best.shape)
            rows += [(episode, step, *row[:3]) for step, row in enumerate(player.finish(policy))]
        table = pl.DataFrame(rows, ["episode", "step", "state", "action", "reward"], orient="row")
        return in_memory(read_log(table, horizon=self.mdp.horizon, ends="terminated", state=["state"]))


def combination_lock(
    horizon: int = 10, actions: int = 4, success: float = 0.95, *, noise_bits: int = 0, seed: int = 0
) -> Problem:
    """Each step has a secret action, which keeps the lock open with chance `success`. The last one pays 1.

    The state is 2 * noise + (1 if open), where the noise is a shift register of coin flips that no action moves: a
    block MDP with exogenous noise. The class is complete. Beside a guess at each secret it holds a decoy for each
    noise bit, so the learner has to find out which bit matters.
    """
    check_count("horizon", horizon, maximum=1000)
    check_count("actions", actions, maximum=1000)
    check_number("success", success, minimum=0, maximum=1)
    check_count("noise_bits", noise_bits, minimum=0, maximum=20)
    patterns = 2**noise_bits
    check_size("The lock's class", 2 * horizon * (actions + noise_bits + 1) * 2 * patterns * actions)
    states = np.arange(2 * patterns)
    shifted = (2 * np.arange(patterns)[:, None] + [0, 1]).ravel() % patterns
    noise = sparse.csr_array((np.full(2 * patterns, 0.5), (states // 2, shifted)), shape=(patterns, patterns))
    secrets = np.random.default_rng(seed).integers(actions, size=horizon)
    transitions, rewards = [], np.zeros((horizon, len(states), actions))
    for secret in secrets:
        lock = np.tile([1.0, 0.0], (2 * actions, 1))
        lock[actions + secret] = 1 - success, success
        transitions.append(sparse.kron(noise, lock, format="csr"))
    rewards[-1, 1::2, secrets[-1]] = 1
    guesses = np.eye(actions)[:, None, :] * (states % 2)[:, None]
    bits = [(states >> bit) % 2 for bit in range(1, noise_bits + 1)]
    # A bit's backup is the bit below it, and that of the lowest is a half.
    decoys = np.reshape([*bits, np.full(len(states), 0.5)] if bits else [], (-1, len(states), 1)) * np.ones(actions)
    layers = [np.concatenate([success ** (horizon - 1 - step) * guesses, decoys]) for step in range(horizon)]
    mdp = FiniteMDP(transitions, rewards, horizon=horizon, start=states % 2 / patterns)
    weights = np.concatenate([guesses, decoys, np.ones((1, len(states), actions))]) if bits else guesses
    return Problem(mdp, ValueClass.product(layers), (weights,) * horizon)


def _spelling(length: int) -> Floats:
    """Return the transitions (S, 2, S) that append the action to a word of at most `length` bits."""
    words = 2**length
    return np.eye(words)[(2 * np.arange(words)[:, None] + [0, 1]) % words]


def _with_every_q(models: list[FiniteMDP], seed: int) -> Problem:
    functions = ValueClass.listed([solve(model).q for model in models])
    return Problem(models[np.random.default_rng(seed).integers(len(models))], functions, models=tuple(models))


def needle_tree(depth: int = 4, *, seed: int = 0) -> Problem:
    """A binary tree in which one of the 2^depth last actions pays 1. Its coverability is 2^depth."""
    check_count("depth", depth, maximum=8)
    transitions, models = sparse.csr_array(_spelling(depth - 1).reshape(2**depth, -1)), []
    for needle in range(2**depth):
        rewards = np.zeros((depth, 2 ** (depth - 1), 2))
        rewards[-1].flat[needle] = 1
        models.append(FiniteMDP([transitions] * depth, rewards, horizon=depth, start=0))
    return _with_every_q(models, seed)


def revealing_word(length: int = 4, *, seed: int = 0) -> Problem:
    """Actions spell a word, the next step XORs it with a secret, and the last pays 1 if the result is 0.

    One episode shows a model-based learner the secret. Values show only that one guess was wrong.
    """
    check_count("length", length, maximum=7)
    words, models = 2**length, []
    spelling = sparse.csr_array(_spelling(length).reshape(2 * words, words))
    rewards = np.zeros((length + 2, words, 2))
    rewards[-1, 0] = 1
    for secret in range(words):
        masking = sparse.csr_array(np.eye(words)[np.repeat(np.arange(words) ^ secret, 2)])
        models.append(FiniteMDP([spelling] * length + [masking] * 2, rewards, horizon=length + 2, start=0))
    return _with_every_q(models, seed)


def incomplete_class() -> Problem:
    """A coin picks one of two states, which stays for two steps. The class is Q* and a rival, whose backup it lacks.

    On the rival's own data its constant middle layer has a smaller squared error than Q*'s, so GOLF never drops it.
    """
    staying = np.tile(np.eye(2)[:, None], (1, 2, 1))
    rewards = np.array([np.zeros((2, 2)), np.zeros((2, 2)), [[0.1, 0.7], [0.1, 0.1]]])
    mdp = FiniteMDP(np.array([np.full((2, 2, 2), 0.5), staying, staying]), rewards, horizon=3, start=0)
    rival = [np.full((2, 2), 0.45), np.full((2, 2), 0.45), [[0.1, 0], [0.1, 0.1]]]
    return Problem(mdp, ValueClass.listed(np.array([solve(mdp).q, rival])), (np.ones((1, 2, 2)),) * 3)
