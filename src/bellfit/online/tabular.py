"""UCBVI and epsilon-greedy: value iteration on the counted model, with and without optimism.

    Q_h(s, a) = mean of r + V_{h+1}(s')  +  variance * sqrt(var / n)  +  span * (rare / n + flat / sqrt(n))

Here n counts the visits, var is the variance of the target, and span is the range of one step's reward.
Azar, Osband and Munos (2017).
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bellfit.approx.protocol import QFunction
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_number
from bellfit.base.errors import LimitError
from bellfit.online import tabular_kernels as kernels
from bellfit.online.protocol import MAX_BYTES, Task
from bellfit.online.scale import RewardScale
from bellfit.simulators.collect import Decision
from bellfit.simulators.protocols import Outcome

_PLAN_WORK_A_STEP = 20_000  # A large model is solved less often, so that planning costs a few times what playing does.
_STALE = 1.005  # While nothing new is seen, a plan is kept until the episodes have grown by this factor.
LONG_HORIZON = 30
_FALSE_ALARM = 1e-3  # The chance of wrongly concluding that the dynamics depend on the step.


@dataclass(frozen=True, kw_only=True)
class UCBVI:
    """Optimistic value iteration. The defaults need no tuning and carry no guarantee; `theory` has one.

    Args:
        variance, rare, flat: the weights of the three bonuses.
        rewards: the least and the greatest reward of a step. By default they are learned.
        stationary: whether the dynamics are the same at every step. By default they are taken to be, until a test of
            each step against the others says otherwise.
        scouting: spend about sqrt(2 * episodes) early episodes on the least tried actions, whatever they pay. That
            finds a prize which dwarfs every reward seen so far, or which only one step offers.
    """

    variance: float = 0.5
    rare: float = 0.1
    flat: float = 0.0
    rewards: tuple[float, float] | None = None
    stationary: bool | None = None
    scouting: bool = True

    name: ClassVar[str] = "ucbvi"
    takes_features: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("variance", "rare", "flat"):
            check_number(name, getattr(self, name), minimum=0)

    @classmethod
    def theory(
        cls,
        *,
        states: int,
        actions: int,
        horizon: int,
        episodes: int,
        rewards: tuple[float, float],
        delta: float = 0.05,
    ) -> "UCBVI":
        """Return the Hoeffding bonus 7 H log(5 S A T / delta) / sqrt(n), where T counts steps."""
        flat = 7 * horizon * math.log(5 * states * actions * horizon * episodes / delta)
        return cls(variance=0, rare=0, flat=flat, rewards=rewards, stationary=True, scouting=False)

    def learner(self, task: Task, rng: np.random.Generator) -> "TableLearner":
        return TableLearner(task, rng, self, self.stationary)


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedy:
    """The baseline: greedy on the counted model, where the untried is worth 0, but random a share of the time."""

    epsilon: float = 0.1
    stationary: bool | None = None

    name: ClassVar[str] = "epsilon-greedy"
    takes_features: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon, minimum=0, maximum=1)

    def learner(self, task: Task, rng: np.random.Generator) -> "TableLearner":
        return TableLearner(task, rng, None, self.stationary, self.epsilon)


class TableLearner:
    def __init__(
        self, task: Task, rng: np.random.Generator, optimism: UCBVI | None, stationary: bool | None, epsilon: float = 0
    ) -> None:
        self._task, self._rng, self._optimism, self._epsilon = task, rng, optimism, epsilon
        self._scale = RewardScale(task.horizon, optimism.rewards if optimism else None)
        self._by_step = stationary is False
        self._states: dict[Hashable, int] = {}
        self._examples: list[Any] = []  # an observation of each state
        self._starts: set[int] = set()
        self._edges: dict[tuple[int, int], int] = {}
        # Cells of a grid always look as if the step mattered, and a table a step is too much for a long horizon.
        merged = task.observations.continuous and task.horizon > LONG_HORIZON
        rows = 1 if stationary or (stationary is None and merged) else task.horizon + 1
        self._stats, self._flows = np.zeros((rows, 0, 4)), np.zeros((rows, 0), np.int32)
        self._first, self._links = np.zeros(0, np.int64), np.zeros((0, 2), np.int64)
        self._extremes, self._values = np.zeros((0, 2)), np.zeros((task.horizon + 1, 0))
        self._best = np.zeros((task.horizon, 0), np.int32)
        self._terms: Floats = np.zeros(8)
        self._state, self._longest, self._cut_short = 0, 0, False
        self._credit = self._planned_edges = self._planned_episode = 0
        self._grow(8, 8)

    @property
    def _steps(self) -> int:
        """How far to plan: the horizon, unless the environment has a shorter time limit of its own."""
        return self._longest if self._cut_short else self._task.horizon

    def plan(self, episode: int) -> None:
        terms = np.zeros(8)
        terms[kernels.BY_STEP] = self._by_step
        if settings := self._optimism:
            span = self._scale.span
            if settings.scouting and self._task.may_scout(episode):
                terms[[kernels.SCOUTING, kernels.UNTRIED_SLOPE]] = 1, 2
            else:
                terms[: kernels.SCOUTING] = (
                    *(settings.variance, settings.rare * span, settings.flat * span),
                    *self._scale.ceiling(),
                    True,
                )
        work = self._steps * (len(self._states) * self._task.actions + len(self._edges))
        stale = len(self._edges) > self._planned_edges or episode > _STALE * self._planned_episode
        if (stale and self._credit >= work) or (terms != self._terms).any():
            self._solve(terms)
            self._credit, self._planned_edges, self._planned_episode = 0, len(self._edges), episode
        self._coins = self._rng.random((self._task.horizon, 2)).tolist()

    def _solve(self, terms: Floats) -> None:
        self._terms = terms
        kernels.plan(*self._model(), len(self._states), self._best[: self._steps])

    def _model(self) -> tuple[Floats, Ints, Ints, Ints, Floats, Floats]:
        return self._stats, self._flows, self._first, self._links, self._values[: self._steps + 1], self._terms

    def start(self, observation: Any) -> None:
        self._state = self._number(observation)
        self._starts.add(self._state)

    def act(self, step: int) -> int:
        tie_breaker, dither = self._coins[step]
        if dither < self._epsilon:
            return int(tie_breaker * self._task.actions)
        return kernels.choose(*self._model(), min(step, self._steps - 1), self._state, tie_breaker)

    def learn(self, step: int, action: int, outcome: Outcome) -> None:
        pair, edge, last = self._state * self._task.actions + action, -1, step + 1 == self._task.horizon
        # Many environments terminate when time is up, so the last step says nothing of where a pair leads.
        if not last and (outcome.terminated or not outcome.truncated):
            self._state = -1 if outcome.terminated else self._number(outcome.observation)
            edge = self._edge(pair, self._state)
        surprise = kernels.record(self._stats, self._flows, self._extremes, step, pair, edge, outcome.reward)
        if surprise > 5 and surprise > math.log(self._task.horizon * (len(self._edges) + 1) / _FALSE_ALARM):
            self._by_step = True
        self._scale.see(outcome.reward, outcome.terminated and not last)
        self._credit += _PLAN_WORK_A_STEP
        if outcome.terminated or outcome.truncated:
            self._longest = max(self._longest, step + 1)
            self._cut_short |= not outcome.terminated

    def function(self, decisions: Sequence[Decision]) -> QFunction:
        """Return the best action without optimism, at each step and state that the counted model can get to."""
        terms = np.zeros(8)
        terms[[kernels.UNTRIED_SLOPE, kernels.UNTRIED_BASE, kernels.BY_STEP]] = *self._scale.floor(), self._by_step
        # A little pessimism keeps the policy off actions that were lucky in a few tries.
        terms[[kernels.VARIANCE, kernels.RARE]] = -UCBVI.variance / 2, -UCBVI.rare / 2 * self._scale.span
        self._solve(terms)
        edges = np.array(list(self._edges), dtype=int).reshape(-1, 2)
        sources, targets = edges[:, 0] // self._task.actions, edges[:, 1]
        reached = np.zeros((self._steps, len(self._states) + 1), bool)  # The last column takes the terminations.
        reached[0, list(self._starts)] = True
        for step in range(1, self._steps):
            reached[step, targets[reached[step - 1, sources]]] = True
        best = self._best[: self._steps, : len(self._states)]
        return self._task.observations.table(self._examples, np.where(reached[:, :-1], best, -1))

    def _number(self, observation: Any) -> int:
        state = self._states.setdefault(self._task.observations.key(observation), len(self._states))
        if state == len(self._examples):
            self._examples.append(observation)
            if state == self._values.shape[1]:
                self._grow(state // 2, 0)
        return state

    def _edge(self, pair: int, state: int) -> int:
        known = len(self._edges)
        edge = self._edges.setdefault((pair, state), known)
        if edge == known:
            if edge == len(self._links):
                self._grow(0, edge // 2)
            self._links[edge] = state, self._first[pair]
            self._first[pair] = edge
        return edge

    def _grow(self, states: int, edges: int) -> None:
        pairs, horizon = states * self._task.actions, self._task.horizon
        counts = len(self._stats) * (32 * (len(self._first) + pairs) + 4 * (len(self._links) + edges))
        if counts + 12 * horizon * (self._values.shape[1] + states) > MAX_BYTES:
            raise LimitError(
                f"A table for {len(self._states):,} states, {self._task.actions:,} actions and {horizon:,} steps needs "
                f"over {MAX_BYTES >> 30} GB. Give features, or a shorter horizon."
            )
        untried = self._terms[kernels.UNTRIED_SLOPE] * (self._steps - np.arange(horizon + 1))
        fresh = np.repeat(untried[:, None] + self._terms[kernels.UNTRIED_BASE], states, axis=1)
        self._values = np.hstack([self._values, fresh])
        self._best = np.pad(self._best, ((0, 0), (0, states)))
        self._stats = np.pad(self._stats, ((0, 0), (0, pairs), (0, 0)))
        self._first = np.pad(self._first, (0, pairs), constant_values=-1)
        self._extremes = np.pad(self._extremes, ((0, pairs), (0, 0)))
        self._flows = np.pad(self._flows, ((0, 0), (0, edges)))
        self._links = np.pad(self._links, ((0, edges), (0, 0)))
