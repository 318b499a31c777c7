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


class ExactLook(NamedTuple):
    """One draw of every action. `next_psis` is (actions, d)."""

    state: State
    actions: Sequence[int]
    best: int  # an index into `actions`
    residuals: list[float]
    outcomes: list[Outcome]
    next_psis: Floats

    def rows(self, gamma: float) -> Floats:
        """Return the TD rows, (actions, 1 + d)."""
        rewards = [outcome.reward for outcome in self.outcomes]
        return np.column_stack([rewards, gamma * self.next_psis - self.state.psi])


class NoisyLook(NamedTuple):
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


@dataclass(frozen=True, eq=False)
class Lookahead:
    """Chooses an action in the state that the simulator is in, and leaves it there.

    With `draws` of 1 the simulator is deterministic. Otherwise each action gets that many, and those still in the race
    double theirs until one leads, their errors are under `resolution`, or they have `most_draws`.
    """

    task: Task
    theta: Floats
    draws: int = 1
    resolution: float = math.inf
    most_draws: int = 2**24
    greedy: bool = False

    def __call__(self, simulator: Counted, state: State) -> Look:
        return self._exact(simulator, state) if self.draws == 1 else self.race(simulator, state)

    def _distances(self, residuals: Floats) -> Floats:
        return -residuals if self.greedy else np.abs(residuals)

    def _exact(self, simulator: Counted, state: State) -> ExactLook:
        task, actions = self.task, simulator.available()
        outcomes = simulator.try_each(actions, state.checkpoint)
        observations, rewards, terminated, _ = zip(*outcomes, strict=True)
        next_psis = task.next_psis(observations, terminated, state.step + 1)
        # Few actions are the rule, and for them Python's floats beat NumPy's calls.
        here, gamma, following = float(state.psi.dot(self.theta)), task.gamma, next_psis.dot(self.theta).tolist()
        residuals = [reward + gamma * value - here for reward, value in zip(rewards, following, strict=True)]
        if not math.isfinite(sum(residuals)):
            raise not_finite(state.observation, state.step)
        best = residuals.index(max(residuals) if self.greedy else min(residuals, key=abs))
        return ExactLook(state, actions, best, residuals, outcomes, next_psis)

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
                if 2 * measured[index].count <= self.most_draws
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
    if check_count("step", step, least=0) >= (task.horizon or 0) and not task.stationary:
        raise InputError(f"The step is {step}, and a horizon of {task.horizon} ends before it. Count steps from 0.")
    simulator = as_resettable(env, rng)
    before = simulator.checkpoint()
    if hasattr(simulator, "place") and not isinstance(simulator, Counted):
        simulator.place(observation, step)
    look = policy(Counted(simulator), State(observation, step, task.psi(observation, step), simulator.checkpoint()))
    simulator.restore(before)
    return int(look.actions[look.best])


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
        total += discount * outcome.reward
        largest = max(largest, abs(outcome.reward))
        discount *= task.gamma
        if (ended := task.is_last(outcome, step)) or step >= steps:
            return Episode(total, discount * float(psi @ policy.theta), step, largest, ended)
        state = State(outcome.observation, step, psi, simulator.checkpoint())


def _repeated(task: Task, look: ExactLook, outcome: Outcome) -> Floats:
    """Return the next features, having checked that the step went as the look ahead did."""
    foreseen, psi = look.outcomes[look.best], look.next_psis[look.best]
    same_place = outcome[0] is foreseen[0] or observation_key(outcome[0]) == observation_key(foreseen[0])
    if same_place and outcome[1:] == foreseen[1:]:
        return psi
    # Noise that neither the reward nor the features see does no harm.
    found = task.next_psi(outcome.observation, outcome.terminated, look.state.step + 1)
    if not (math.isclose(outcome.reward, foreseen.reward, rel_tol=1e-9) and np.allclose(found, psi, 1e-9, 0)):
        raise RandomnessError(look.state, look.actions[look.best])
    return found
