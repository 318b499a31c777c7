"""The policy of a parameter: look one step ahead, and take the action whose residual is nearest to zero.

It is not greedy. A consistent policy earns what theta promises (Lemma 5.6), and a greedy one need not.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.planning.task import State, Task, not_finite
from bellfit.planning.td import TD, measure_td
from bellfit.simulators.access import as_resettable
from bellfit.simulators.meter import Counted
from bellfit.simulators.protocols import Outcome, observation_key

_RACE_WIDTH = 2.5  # An action leaves the race when it trails by this many standard errors.


class RandomnessError(InputError):
    """A simulator that was taken to be deterministic is not."""

    def __init__(self, state: State, action: int) -> None:
        super().__init__(
            f"Action {action} in {state.observation!r:.80} (step {state.step}) had two different outcomes, so the "
            "environment is not deterministic. Plan without declaring it so."
        )


@dataclass(slots=True, eq=False)  # One is made at every step, and a frozen one is slow to make.
class ExactLook:
    """One draw of every action. `next_psis` is (actions, d)."""

    state: State
    actions: Sequence[int]
    best: int  # an index into `actions`
    residuals: list[float]
    observations: Sequence[Any]
    rewards: Sequence[float]
    terminated: Sequence[bool]
    next_psis: Floats

    def rows(self, gamma: float) -> Floats:
        """Return the TD rows, (actions, 1 + d)."""
        return np.column_stack([self.rewards, gamma * self.next_psis - self.state.psi])


@dataclass(slots=True, eq=False)
class NoisyLook:
    """Many draws of every action."""

    state: State
    actions: Sequence[int]
    best: int
    residuals: Floats
    seen_errors: Floats  # the standard errors of the residuals, from the draws alone
    errors: Floats  # with room for an event too rare to have been drawn, which could forfeit the state's whole value
    measured: list[TD]

    def rows(self, gamma: float) -> Floats:
        return np.array([each.mean for each in self.measured])


Look = ExactLook | NoisyLook
_NOTHING: Floats = np.zeros(1)


def decided(state: State, action: int) -> Look:
    """Return the look of a policy that has no need to look ahead."""
    return NoisyLook(state, [action], 0, _NOTHING, _NOTHING, _NOTHING, [])


@dataclass(frozen=True, eq=False)
class Lookahead:
    """Chooses an action in the state that the simulator is in, and leaves it there.

    With `draws` of 1 the simulator is deterministic. Otherwise each action gets that many, and those still in the race
    double theirs until one leads, their errors are under `resolution`, or they have `max_draws`.
    """

    task: Task
    theta: Floats
    draws: int = 1
    resolution: float = math.inf
    max_draws: int = 2**24
    greedy: bool = False

    def __call__(self, simulator: Counted, state: State) -> Look:
        return self._exact(simulator, state) if self.draws == 1 else self.race(simulator, state)

    def action(self, simulator: Counted, state: State) -> int:
        look = self(simulator, state)
        return int(look.actions[look.best])

    def _distances(self, residuals: Floats) -> Floats:
        return -residuals if self.greedy else np.abs(residuals)

    def _exact(self, simulator: Counted, state: State) -> ExactLook:
        task, actions = self.task, simulator.available()
        observations, rewards, terminated = simulator.try_each(actions, state.checkpoint)
        next_psis = task.next_psis(observations, terminated, state.step + 1)
        # Few actions are the rule, and for them Python's floats beat NumPy's calls.
        here, gamma, greedy = float(state.psi.dot(self.theta)), task.gamma, self.greedy
        best, least, residuals = 0, math.inf, next_psis.dot(self.theta).tolist()
        for index, value in enumerate(residuals):
            residuals[index] = residual = rewards[index] + gamma * value - here
            if (distance := -residual if greedy or residual < 0 else residual) < least:
                best, least = index, distance
        if not math.isfinite(sum(residuals)):
            raise not_finite(state.observation, state.step)
        return ExactLook(state, actions, best, residuals, observations, rewards, terminated, next_psis)

    def race(self, simulator: Counted, state: State) -> NoisyLook:
        actions = simulator.available()
        measured = [measure_td(simulator, self.task, state, action, self.draws) for action in actions]
        while True:
            look = self.summary(state, actions, measured)
            distances, errors = self._distances(look.residuals), look.errors
            racing = distances - distances[look.best] <= _RACE_WIDTH * np.hypot(errors, errors[look.best])
            unsure = [
                index
                for index in (racing & (errors > self.resolution)).nonzero()[0]
                if 2 * measured[index].count <= self.max_draws
            ]
            if racing.sum() == 1 or not unsure:
                return look
            for index in unsure:
                measured[index] += measure_td(simulator, self.task, state, actions[index], measured[index].count)

    def summary(self, state: State, actions: Sequence[int], measured: list[TD]) -> NoisyLook:
        residuals = np.array([each.residual(self.theta) for each in measured])
        value = abs(float(state.psi @ self.theta))
        seen = [math.sqrt(each.variance(self.theta) / each.count) for each in measured]
        errors = np.hypot(seen, [(value + abs(each.mean[0])) / each.count for each in measured])
        best = int(self._distances(residuals).argmin())
        return NoisyLook(state, actions, best, residuals, np.array(seen), errors, measured)


def act_in(env: Any, policy: Lookahead, observation: Any, step: int, rng: np.random.Generator) -> int:
    """Return a policy's action in the state that `env` is in, and leave `env` as it was."""
    task = policy.task
    if check_count("step", step, minimum=0) >= (task.horizon or 0) and not task.stationary:
        raise InputError(f"The step is {step}, and a horizon of {task.horizon} ends before it. Count steps from 0.")
    simulator = as_resettable(env, rng)
    before = simulator.checkpoint()
    if hasattr(simulator, "place") and not isinstance(simulator, Counted):
        simulator.place(observation, step)
    state = State(observation, step, task.psi(observation, step), simulator.checkpoint())
    action = policy.action(Counted(simulator), state)
    simulator.restore(before)
    return action


class Episode(NamedTuple):
    """One rollout. `stopped` is the look at which the watcher cut it short, if it did."""

    discounted_return: float
    unearned: float  # the discounted value that theta gives the last state: zero once terminated
    steps: int
    largest_reward: float
    ended: bool
    stopped: Look | None = None


def play(
    simulator: Counted,
    policy: Lookahead,
    state: State,
    steps: int,
    watch: Callable[[Look], Look | None] | None = None,
) -> Episode:
    """Follow a policy from `state`, where the simulator must be, for at most `steps` steps."""
    task, total, discount, largest = policy.task, 0.0, 1.0, 0.0
    while True:
        look = policy(simulator, state)
        if watch is not None and (stopped := watch(look)) is not None:
            return Episode(total, 0.0, state.step, largest, False, stopped)
        outcome, step = simulator.step(look.actions[look.best]), state.step + 1
        if isinstance(look, ExactLook):
            psi = _repeated(task, look, outcome)
        else:
            psi = task.next_psi(outcome.observation, outcome.terminated, step)
        reward = outcome.reward
        total, discount = total + discount * reward, discount * task.gamma
        if abs(reward) > largest:
            largest = abs(reward)
        if (ended := task.is_last(outcome, step)) or step >= steps:
            return Episode(total, discount * float(psi @ policy.theta), step, largest, ended)
        state = State(outcome.observation, step, psi, simulator.checkpoint())


def _repeated(task: Task, look: ExactLook, outcome: Outcome) -> Floats:
    """Return the next features, having checked that the step went as the look ahead did."""
    best, (observation, reward, terminated, _) = look.best, outcome
    foreseen, psi = look.observations[best], look.next_psis[best]
    same_place = (
        observation == foreseen
        if type(observation) is type(foreseen) is int
        else observation_key(observation) == observation_key(foreseen)
    )
    if same_place and reward == look.rewards[best] and terminated == look.terminated[best]:
        return psi
    # Noise that neither the reward nor the features see does no harm.
    found = task.next_psi(observation, terminated, look.state.step + 1)
    if not (math.isclose(reward, look.rewards[best], rel_tol=1e-9) and np.allclose(found, psi, 1e-9, 0)):
        raise RandomnessError(look.state, look.actions[best])
    return found
