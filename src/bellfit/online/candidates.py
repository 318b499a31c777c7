"""What OLIVE and model elimination search among: value functions, or models, less those that the data have refuted."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.solver import solve
from bellfit.online.betting import STAKE_COUNT, bet_on_positive_mean
from bellfit.online.classes import ValueClass, check_size
from bellfit.online.episodes import Row

_CACHED_NUMBERS = 10_000_000


@dataclass(frozen=True, eq=False)
class Round:
    """The data of one round, and what it takes to refute a candidate with them."""

    on_policy: list[list[Row]]  # the rows of each step, under the chosen candidate's policy
    step: int
    uniform: list[Row]  # the rows of `step`, with a uniform action there
    weight: float  # actions / episodes: it turns a sum over uniform rows into a mean under a candidate's own actions
    threshold: float  # a mean error up to this is tolerated
    log_level: float  # -log of the probability with which the round may refute the truth


class Candidates(Protocol):
    def start_values(self) -> Floats:
        """Return (candidates, states + 1) for those that are left."""

    def most_optimistic(self, starts: Floats) -> Any:
        """Return the choice that promises the most at these counts of first states."""

    def policy(self, choice: Any) -> Ints:
        """Return its actions, (steps, states)."""

    def error(self, choice: Any, step: int, rows: list[Row]) -> float:
        """Return its summed error on rows of its own policy."""

    def refute(self, data: Round) -> None: ...
    def is_left(self, choice: Any) -> bool: ...


class Functions(Candidates):
    """A choice is a chain of the class. A refuted link takes every chain through it along."""

    def __init__(self, functions: ValueClass, max_return: float) -> None:
        check_size("Testing the class", 2 * STAKE_COUNT * max(links.shape[1] for links in functions.links))
        self._functions = functions
        self._max_return = max_return
        self._removed = [np.zeros(links.shape[1]) for links in functions.links]

    def start_values(self) -> Floats:
        return self._functions.values[0][self._functions.least_costs(self._removed) == 0]

    def most_optimistic(self, starts: Floats) -> Ints:
        return self._functions.best_chain(self._removed, self._functions.values[0] @ starts)[0]

    def policy(self, choice: Ints) -> Ints:
        return self._functions.policy(choice)

    def error(self, choice: Ints, step: int, rows: list[Row]) -> float:
        link = self._link(choice, step)
        return sum(count * self._functions.residuals(step, *row)[link] for row, count in Counter(rows).items())

    def refute(self, data: Round) -> None:
        functions = self._functions
        members = functions.links[data.step][0]
        greedy = functions.greedy[data.step]

        def signed_residuals(row: Row) -> Floats:
            residuals = (greedy[members, row[0]] == row[1]) * functions.residuals(data.step, *row)
            return np.array([residuals, -residuals])

        bound = np.maximum(self._max_return, np.abs(functions.layers[data.step]).max(axis=(1, 2)))[members]
        evidence = bet_on_positive_mean(data.uniform, signed_residuals, np.array([bound, bound]))
        is_large = evidence.total * data.weight > data.threshold
        is_certain = evidence.log_wealth > data.log_level + math.log(2)  # Q* faces one test for each sign.
        self._removed[data.step][(is_large & is_certain).any(axis=0)] = 1

    def is_left(self, choice: Ints) -> bool:
        return not any(removed[self._link(choice, step)] for step, removed in enumerate(self._removed))

    def _link(self, chain: Ints, step: int) -> int:
        here, after = self._functions.links[step]
        return int(np.argmax((here == chain[step]) & (after == [*chain, 0][step + 1])))


class Models(Candidates):
    """A choice is a model's index. Each model faces one witness for each model of the list.

    A rival's witness is the set of next states that the model finds likelier than the rival does, with the sign of the
    difference of their rewards. Against the true model it measures the total variation, plus the error in the reward.
    A model's own witness is its Bellman residual, so one that promises too much goes even if the list lacks the truth.
    """

    def __init__(self, models: Sequence[FiniteMDP], max_return: float) -> None:
        count = len(models)
        states = models[0].n_states
        check_size("Comparing the models", count**2 * (states + STAKE_COUNT))
        solutions = [solve(model) for model in models]
        self._models = models
        self._policies = np.array([each.actions for each in solutions])
        self._values = np.pad([each.v for each in solutions], ((0, 0), (0, 1), (0, 1)))  # The end is worth 0.
        self._is_left = np.ones(count, bool)
        # The most that a wrong next state can cost. It puts total variation in the unit of the rewards.
        self._scale = max(max_return, float(np.ptp(self._values)))
        self._predictions = lru_cache(1 + _CACHED_NUMBERS // (count * (count + states)))(self._predict)

    def start_values(self) -> Floats:
        return self._values[self._is_left, 0]

    def most_optimistic(self, starts: Floats) -> int:
        return int(np.where(self._is_left, self._values[:, 0] @ starts, -np.inf).argmax())

    def policy(self, choice: int) -> Ints:
        return self._policies[choice]

    def error(self, choice: int, step: int, rows: list[Row]) -> float:
        return float(np.max(sum(count * self._surprises(step, row)[choice] for row, count in Counter(rows).items())))

    def refute(self, data: Round) -> None:
        def at_own_actions(row: Row) -> Floats:
            return (self._policies[:, data.step, row[0], None] == row[1]) * self._surprises(data.step, row)

        # The true model fits under any policy, so the evaluation episodes may refute models too.
        per_episode = 1 / len(data.on_policy[0])
        tests: list[tuple[list[Row], Callable[[Row], Floats], float]] = [(data.uniform, at_own_actions, data.weight)]
        tests += [(rows, partial(self._surprises, step), per_episode) for step, rows in enumerate(data.on_policy)]
        count = len(self._models)
        log_level = data.log_level + math.log(len(tests) * count)
        for rows, surprises, weight in tests:
            evidence = bet_on_positive_mean(rows, surprises, np.full((count, count), 2 * self._scale))
            is_refuted = (evidence.total * weight > data.threshold) & (evidence.log_wealth > log_level)
            self._is_left &= ~is_refuted.any(axis=1)

    def is_left(self, choice: int) -> bool:
        return bool(self._is_left[choice])

    def _surprises(self, step: int, row: Row) -> Floats:
        """Return (models, witnesses): what each model expects of each witness, less what the row shows."""
        state, action, reward, following = row
        rewards, laws, expected = self._predictions(step, state, action)
        surprises = np.sign(rewards[:, None] - rewards) * (rewards - reward)[:, None]
        surprises += self._scale * (expected - (laws[:, None, following] > laws[:, following]))
        ahead = self._values[:, step + 1]
        np.fill_diagonal(surprises, rewards - reward + np.vecdot(laws, ahead) - ahead[:, following])
        return surprises

    def _predict(self, step: int, state: int, action: int) -> tuple[Floats, Floats, Floats]:
        """Return each model's reward, its law of the next state, and the probability that it gives each rival's set."""
        rewards = np.array([model.stage(step).rewards[state, action] for model in self._models])
        laws = np.array([_law(model, step, state * model.n_actions + action) for model in self._models])
        return rewards, laws, np.einsum("mrs,ms->mr", laws[:, None] > laws, laws)


def _law(model: FiniteMDP, step: int, pair: int) -> Floats:
    """Return the probability of each next state, and last that of the end."""
    probabilities = sparse.csr_array(model.stage(step).transitions[[pair]]).toarray()[0]
    goes_on = ~model.terminal & (step + 1 != model.horizon)
    return np.append(probabilities * goes_on, 1 - probabilities @ goes_on)
