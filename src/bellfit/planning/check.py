"""Checking a guess: roll its policy out, and find a state where no action is consistent."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.progress import Progress
from bellfit.planning.lookahead import ExactLook, Look, Lookahead, NoisyLook, play
from bellfit.planning.task import State, Task, not_finite, steps_until_negligible
from bellfit.planning.td import measure_td
from bellfit.planning.versions import ROUNDING
from bellfit.simulators.meter import Counted
from bellfit.simulators.protocols import observation_key

FEW_EPISODES = 30  # Enough once theta is pinned, when only the features are left to test.
_START_DRAWS = 1000
_SCREEN_DRAWS = 32
_CONFIRM_DRAWS = 512
_DRAWS_IF_SURE = 4096
_SUSPECT, _CERTAIN = 2.5, 4.0  # Standard errors. Only a suspect state, measured afresh, can become certain.
RELATIVE_TOLERANCE = 1e-4  # Of the values in play: well above the rounding of 32-bit features.


@dataclass(frozen=True, eq=False)
class Starts:
    """A sample of the start distribution."""

    mean: Floats  # of the features
    distinct: list[State]
    counts: list[int]

    @property
    def complete(self) -> bool:
        """Most starts were seen again and again, so few can be missing."""
        return 3 * len(self.counts) <= sum(self.counts)

    def promise(self, theta: Floats) -> float:
        """Return the mean value that theta gives the start, plus two standard errors for the sampling of starts."""
        values = np.repeat([state.psi @ theta for state in self.distinct], self.counts)
        return float(values.mean() + 2 * values.std() / math.sqrt(len(values)))


def draw_starts(simulator: Counted, task: Task) -> Starts:
    """Draw starts, and go on while it seems that all can be found, or while their features reach new directions."""
    counts: Counter[Hashable] = Counter()
    states: dict[Hashable, State] = {}
    rank = 0
    for draws in range(1, 30 * _START_DRAWS + 1):
        observation = simulator.start()
        key = observation_key(observation)
        counts[key] += 1
        if key not in states:
            states[key] = State(observation, 0, task.psi(observation, 0), simulator.checkpoint())
            if not np.abs(states[key].psi).max() < 1e100:
                raise not_finite(observation, 0)
        if draws % _START_DRAWS:
            continue
        if min(counts.values()) > 1:
            break
        if len(counts) > 0.7 * _START_DRAWS:
            # Optimism ignores a direction that the mean lacks, so the sample must span the starts.
            earlier, rank = rank, int(np.linalg.matrix_rank(np.array([state.psi for state in states.values()])))
            if rank == earlier or rank <= draws // 20:
                break
    mean = np.average([state.psi for state in states.values()], axis=0, weights=list(counts.values()))
    return Starts(mean, list(states.values()), list(counts.values()))


@dataclass(frozen=True, eq=False)
class Verdict:
    """How a check ended: at an inconsistent state, or with a bound on what theta promises beyond what it earns."""

    failure: Look | None = None
    shortfall: float = math.inf


@dataclass(eq=False)
class Checker:
    """Holds the precision of the check, which grows only when the shortfall calls for it."""

    simulator: Counted
    task: Task
    starts: Starts
    epsilon: float
    deterministic: bool
    episodes: int
    rng: np.random.Generator
    progress: Progress
    allowance: float = 0.0  # added to the tolerance, for features that are known to miss
    visited: list[NoisyLook] = field(default_factory=list)  # the latest states that passed
    _next_start: int = 0
    _fineness: int = 0
    _tolerance: float = math.inf
    _episode_variance: float = 0.0

    def policy(self, theta: Floats) -> Lookahead:
        """Return the policy that the check vouches for."""
        if self.deterministic:
            return Lookahead(self.task, theta)
        return Lookahead(self.task, theta, 2 * _SCREEN_DRAWS << self._fineness, self.epsilon / (3 << self._fineness))

    def length(self, theta: Floats) -> int:
        """Return the steps of an episode. Without a horizon, those after which the discount leaves next to nothing."""
        if self.task.horizon is not None:
            return self.task.horizon
        size = float(np.linalg.norm(theta) * np.linalg.norm(self.starts.mean)) + self.epsilon
        return steps_until_negligible(self.task.gamma, self.epsilon / size / (1000 if self.deterministic else 20))

    def exact(self, theta: Floats, briefly: bool, repeats: int = 1) -> Verdict:
        """Check a deterministic simulator: from every start if they are few, and otherwise from fresh ones."""
        starts, policy, length = self.starts.distinct, self.policy(theta), self.length(theta)
        episodes = len(starts) if self.starts.complete else self.episodes
        episodes = max(min(episodes, FEW_EPISODES) if briefly else episodes, repeats)
        most, sizes = self.epsilon / (2 * self.task.effective_horizon), np.abs(theta)
        negligible = min(most, 1e-9 * float(np.abs(self.starts.mean) @ sizes))

        def inconsistent(look: Look) -> Look | None:
            assert isinstance(look, ExactLook)
            miss = abs(look.residuals[look.best]) - self.allowance
            if miss <= negligible:
                return None
            size = abs(look.rewards[look.best]) + np.abs(look.state.psi) @ sizes
            return look if miss > min(most, RELATIVE_TOLERANCE * size) else None

        shortfalls = []
        for episode in range(episodes):
            if self.starts.complete:  # The last start that failed goes first.
                start = starts[self._next_start]
                self.simulator.restore(start.checkpoint)
            else:
                start = self.task.start(self.simulator)
            played = play(self.simulator, policy, start, length, inconsistent)
            if played.stopped is not None:
                return Verdict(played.stopped)
            shortfalls.append(start.psi @ theta - played.discounted_return)
            self._next_start = (self._next_start + 1) % len(starts)
            self.progress("checking", episode + 1, episodes)
        return Verdict(shortfall=max(float(np.max(shortfalls)), 0.0))

    def screen(self, theta: Floats, briefly: bool) -> Look | None:
        """Look for a plainly inconsistent state, with many episodes and few draws."""
        policy, episodes = Lookahead(self.task, theta, _SCREEN_DRAWS), FEW_EPISODES if briefly else self.episodes
        self.visited = []

        def inconsistent(look: Look) -> Look | None:
            assert isinstance(look, NoisyLook)
            if len(self.visited) < 500:
                self.visited.append(look)
            return self._confirmed(policy, look.state) if self._is_suspect(look) else None

        for episode in range(episodes):
            start = self.task.start(self.simulator)
            if (
                failure := play(self.simulator, policy, start, self._random_length(), inconsistent).stopped
            ) is not None:
                return failure
            self.progress("screening", episode + 1, episodes)
        return None

    def audit(self, theta: Floats) -> Verdict:
        """Measure the shortfall of the real policy, and tighten the check if it is above epsilon.

        The residuals along an episode add up to its return less its promise. Fresh draws of each therefore measure the
        shortfall without the noise of the return itself.
        """
        policy, shortfalls, variances = self.policy(theta), list[float](), list[float]()
        audited: list[tuple[float, State]] = []
        if not self._episode_variance:
            typical = np.mean([look.measured[look.best].variance(theta) for look in self.visited])
            self._episode_variance = float(typical * max(look.state.step + 1 for look in self.visited))

        def record(look: Look) -> Look | None:
            assert isinstance(look, NoisyLook)
            if self._is_suspect(look) and (failure := self._confirmed(policy, look.state)) is not None:
                return failure
            draws = int(self._episode_variance / FEW_EPISODES / (self.epsilon / 7) ** 2) + _SCREEN_DRAWS
            fresh = measure_td(self.simulator, self.task, look.state, look.actions[look.best], draws)
            shortfalls[-1] -= fresh.residual(theta)
            variances[-1] += fresh.variance(theta)
            audited.append((fresh.residual(theta), look.state))
            return None

        for episode in range(1, 6 * FEW_EPISODES + 1):
            shortfalls.append(0.0)
            variances.append(0.0)
            played = play(self.simulator, policy, self.task.start(self.simulator), self._random_length(), record)
            if played.stopped is not None:
                return Verdict(played.stopped)
            if played.ended and played.unearned:  # Cut short, with some of the promise still to earn.
                shortfalls[-1] += played.unearned / self.task.gamma ** (played.steps - 1)
            self._episode_variance = float(np.mean(variances))
            self.progress("auditing", min(episode, FEW_EPISODES), FEW_EPISODES)
            mean, error = np.mean(shortfalls), np.std(shortfalls) / math.sqrt(max(episode - 1, 1))
            if episode >= FEW_EPISODES and mean + 2 * error <= self.epsilon:
                return Verdict(shortfall=max(float(mean + 2 * error), 0.0))
            if episode >= 8 and mean - (3 if episode < FEW_EPISODES else -0.5) * error > self.epsilon:
                break
        return Verdict(self._tighten(policy, audited, episode), float(mean + 2 * error))

    def _tighten(self, policy: Lookahead, audited: list[tuple[float, State]], episodes: int) -> Look | None:
        """Find whether the shortfall comes from small inconsistencies. If not, the policy must look harder."""
        audited.sort(key=lambda each: each[0])
        typical = -float(np.mean([residual for residual, _ in audited]))
        self._tolerance = min(self._current_tolerance(), max(typical, self.epsilon * episodes / len(audited)) / 2)
        for _, state in audited[:3]:
            self.simulator.restore(state.checkpoint)
            if (failure := self._confirmed(policy, state, margin=1.0)) is not None:
                return failure
        self._fineness += 1
        return None

    def _random_length(self) -> int:
        """Stop with probability 1 - gamma a step. On average, the plain sum is then the discounted one."""
        if self.task.gamma < 1:
            return int(self.rng.geometric(1 - self.task.gamma))
        assert self.task.horizon is not None
        return self.task.horizon

    def _current_tolerance(self) -> float:
        return min(self._tolerance, self.epsilon)

    def _is_suspect(self, look: NoisyLook) -> bool:
        return bool(
            np.min(np.abs(look.residuals) - _SUSPECT * look.seen_errors) > self._current_tolerance() + self.allowance
        )

    def _confirmed(self, policy: Lookahead, state: State, margin: float = -1.0) -> NoisyLook | None:
        """Measure afresh, doubling, until every action is surely inconsistent or one is within the tolerance.

        It must be within by `margin` standard errors. The default gives it the benefit of the doubt.
        """
        simulator, tolerance, actions = self.simulator, self._current_tolerance(), self.simulator.available()
        measured = [measure_td(simulator, self.task, state, action, _CONFIRM_DRAWS) for action in actions]
        while True:
            look = policy.summary(state, actions, measured)
            misses = np.abs(look.residuals) - self.allowance
            open_actions = (misses - _CERTAIN * look.errors <= tolerance / 2).nonzero()[0]
            if not len(open_actions):
                return look
            if (
                np.any(misses + margin * look.seen_errors <= tolerance)
                or look.errors[open_actions].max() <= tolerance / 8
            ):
                return None
            never_varied = look.seen_errors.max() <= ROUNDING * tolerance
            if never_varied and max(each.count for each in measured) >= _DRAWS_IF_SURE:
                return look  # Ruling out an event rare enough to mend a wild guess would take millions of draws.
            for index in open_actions.tolist():
                measured[index] += measure_td(simulator, self.task, state, actions[index], measured[index].count)
