"""Q(lambda) on tile coding, for continuous observations. It explores by optimistic initial values.

    G_t = r_t + gamma (lambda G_{t+1} + (1 - lambda) max_a Q(s_{t+1}, a))        (Peng and Williams, 1996)

Each step makes a one-step update, so that optimism wears off within the episode. Each episode is then replayed
backwards towards G, and so is an earlier one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellfit.approx.tiles import TileFunction
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number
from bellfit.base.kernels import kernel
from bellfit.online.observations import finite_states
from bellfit.online.protocol import Task
from bellfit.online.scale import RewardScale
from bellfit.simulators.collect import Decision
from bellfit.simulators.protocols import Outcome

_AXES = 4  # A tiling over more columns would seldom meet a cell twice.
_WIDTHS = (0.7, 4.0)  # of the finest and the coarsest tiling, as multiples of `Observations.cell_widths`
_ROWS = 2**18
_MAX_WEIGHTS = 2**24
_HALVING_EPISODES = 300  # The step size and epsilon fall as 1 / (1 + episodes / this).
_WINDOW = 50  # episodes, whose mean return decides which weights are kept


@dataclass(frozen=True, kw_only=True)
class QLambda:
    """One policy for all steps. The discount is 1 - 2 / horizon, and the horizon is a truncation.

    Args:
        tilings: how many grids, each over up to four columns. There are at least four for each column.
        trace: lambda.
        rate, epsilon: the first step size, and the first probability of a random action.
    """

    tilings: int = 32
    trace: float = 0.8
    rate: float = 0.2
    epsilon: float = 0.02

    name: ClassVar[str] = "q-lambda"
    takes_features: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_count("tilings", self.tilings, maximum=10_000)
        for name in ("trace", "rate", "epsilon"):
            check_number(name, getattr(self, name), minimum=0, maximum=1)

    def learner(self, task: Task, rng: np.random.Generator) -> "TileLearner":
        return TileLearner(self, task, rng)


@kernel
def _sum_rows(weights: Floats, tiles: Ints, q: Floats) -> int:
    """Fill `q`, and return the best action."""
    q[:] = 0.0
    for tile in tiles:
        for action in range(len(q)):
            q[action] += weights[tile, action]
    return int(q.argmax())


@kernel
def _back_up(
    weights: Floats,
    tiles: Ints,
    actions: Ints,
    rewards: Floats,
    terminated: bool,
    start: float,
    gamma: float,
    trace: float,
    rate: float,
) -> int:
    """Move Q towards G along a path, last step first, and return the best action at its end.

    `tiles` has one more row than `actions`. Q is `start` plus the sum of the weights.
    """
    q = np.empty(weights.shape[1])
    target = start + q[_sum_rows(weights, tiles[-1], q)]
    target = 0.0 if terminated else target
    for step in range(len(actions) - 1, -1, -1):
        target = rewards[step] + gamma * target
        _sum_rows(weights, tiles[step], q)
        change = rate * (target - start - q[actions[step]])
        for tile in tiles[step]:
            weights[tile, actions[step]] += change / tiles.shape[1]
        q[actions[step]] += change
        target = trace * target + (1 - trace) * (start + q.max())
    return _sum_rows(weights, tiles[-1], q)


class _Episode(NamedTuple):
    states: Floats  # (steps + 1, columns)
    actions: Ints
    rewards: Floats
    terminated: bool


def _tilings(widths: Floats, count: int, actions: int, rng: np.random.Generator) -> TileFunction:
    """Deal the columns out evenly, and give the tilings widths from fine to coarse."""
    axes = min(_AXES, len(widths))
    count = max(count, _AXES * len(widths))
    rounds = [rng.permutation(len(widths)) for _ in range(math.ceil(count / (len(widths) // axes)))]
    columns = np.concatenate([order[: len(order) // axes * axes] for order in rounds]).reshape(-1, axes)[:count]
    scales = 1 / (widths[columns] * np.geomspace(*_WIDTHS, count)[:, None])
    weights = np.zeros((min(_ROWS, _MAX_WEIGHTS // actions), actions))
    return TileFunction(columns, scales, rng.random(columns.shape), weights)


class TileLearner:
    def __init__(self, settings: QLambda, task: Task, rng: np.random.Generator) -> None:
        self._settings = settings
        self._task = task
        self._rng = rng
        self._function = _tilings(task.observations.cell_widths(), settings.tilings, task.actions, rng)
        self._gamma = max(1 - 2 / task.horizon, 0.5) if task.horizon > 1 else 0.0
        self._scale = RewardScale(task.horizon)
        self._best_value = 0.0  # the largest discounted return that has followed any step
        self._start = 0.0  # the value of what is untried
        self._is_paid = False
        self._decay = 1.0
        self._episodes: list[_Episode] = []
        self._kept: tuple[Floats, TileFunction] | None = None  # the best window's returns, and the weights at its end
        self._states = np.empty((task.horizon + 1, len(task.observations.cell_widths())))
        self._tiles = np.empty((task.horizon + 1, len(self._function.columns)), np.int32)
        self._actions = np.empty(task.horizon, np.int64)
        self._rewards = np.empty(task.horizon)
        self._greedy = 0
        self._dithers: list[int] = []  # for each step a random action, or -1

    def plan(self, episode: int) -> None:
        self._decay = 1 / (1 + episode / _HALVING_EPISODES)
        is_random = self._rng.random(self._task.horizon) < self._settings.epsilon * self._decay
        self._dithers = np.where(is_random, self._rng.integers(self._task.actions, size=len(is_random)), -1).tolist()

    def start(self, observation: Any) -> None:
        self._see(observation, 0)
        self._greedy = _sum_rows(self._function.weights, self._tiles[0], np.empty(self._task.actions))

    def _see(self, observation: Any, step: int) -> None:
        self._states[step] = self._task.observations.numbers([observation])
        self._tiles[step] = self._function.tiles(self._states[step : step + 1])

    def act(self, step: int) -> int:
        return self._greedy if self._dithers[step] < 0 else self._dithers[step]

    def learn(self, step: int, action: int, outcome: Outcome) -> None:
        self._see(outcome.observation, step + 1)
        if outcome.reward and not self._is_paid:  # The values so far are pure optimism, in a unit that was a guess.
            self._function.weights[:] *= abs(outcome.reward)
            self._start *= abs(outcome.reward)
            self._is_paid = True
        self._actions[step] = action
        self._rewards[step] = outcome.reward
        last = slice(step, step + 1)
        tiles = self._tiles[step : step + 2]
        self._greedy = self._update(tiles, self._actions[last], self._rewards[last], outcome.terminated)
        if outcome.terminated or outcome.truncated:
            states = finite_states(self._states[: step + 2].copy())
            path = slice(step + 1)
            self._finish(_Episode(states, self._actions[path].copy(), self._rewards[path].copy(), outcome.terminated))

    def _update(self, tiles: Ints, actions: Ints, rewards: Floats, terminated: bool) -> int:
        settings = self._start, self._gamma, float(self._settings.trace), self._settings.rate * self._decay
        return _back_up(self._function.weights, tiles, actions, rewards, terminated, *settings)

    def _finish(self, episode: _Episode) -> None:
        self._episodes.append(episode)
        age = int(len(self._episodes) * self._rng.random() ** 2)  # Recent episodes are nearer to the present policy.
        for each in (episode, self._episodes[-1 - age]):
            self._update(self._function.tiles(each.states), each.actions, each.rewards, each.terminated)
        value = 0.0
        for reward in reversed(episode.rewards.tolist()):
            value = reward + self._gamma * value
            self._best_value = max(self._best_value, value)
        self._scale.see(episode.rewards.min(), ended_early=False)
        self._scale.see(episode.rewards.max(), ended_early=False)
        self._start = float(self._best_value + self._scale.span)
        if len(self._episodes) % _WINDOW == 0:
            returns = self._recent_returns()
            if self._kept is None or returns.mean() >= self._kept[0].mean():
                self._kept = returns, self._frozen()

    def _recent_returns(self) -> Floats:
        return np.array([episode.rewards.sum() for episode in self._episodes[-_WINDOW:]])

    def _frozen(self) -> TileFunction:
        weights = self._function.weights + self._start / len(self._function.columns)
        return replace(self._function, weights=weights.astype(np.float32))

    def function(self, decisions: Sequence[Decision]) -> TileFunction:
        """Return the latest values, unless earlier ones earned clearly more."""
        if self._kept is not None:
            best, function = self._kept
            recent = self._recent_returns()
            if best.mean() - recent.mean() > 3 * math.sqrt((best.var() + recent.var()) / _WINDOW):
                return function
        return self._frozen()
