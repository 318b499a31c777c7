"""The expert, as a planner uses it. Questions that teach are counted apart from those that only check a plan."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from bellfit.base.errors import InputError
from bellfit.planning.task import State, Task
from bellfit.simulators.meter import BudgetError, Counted, CountedExpert, Meter
from bellfit.simulators.protocols import Expert


class CheckBudgetError(BudgetError):
    """No question is left for watching the expert."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """An episode, or the rest of one."""

    states: list[State]
    actions: list[int]
    rewards: list[float]
    end: State  # where it stopped, with zero features if nothing more can be earned

    def discounted_return(self, gamma: float) -> float:
        return float(gamma ** np.arange(len(self.rewards)) @ self.rewards)


class Oracle:
    """Never asks the same thing twice. An answer from a check counts as a query once the plan learns from it.

    The meter's budget of queries covers the checks too, unless they have one of their own.
    """

    def __init__(self, expert: Expert, simulator: Counted, task: Task, max_check_queries: int | None) -> None:
        self._simulator = simulator
        self._task = task
        self._max_check_queries = max_check_queries
        self._all = Meter(max_expert_queries=simulator.meter.max_expert_queries if max_check_queries is None else None)
        self._expert = CountedExpert(expert, simulator.actions, self._all, stationary=task.stationary)
        self._answered: set[Hashable] = set()
        self.taught: dict[Hashable, tuple[State, int]] = {}
        self.demonstrations: list[Trajectory] = []

    @property
    def check_queries(self) -> int:
        return len(self._answered) - len(self.taught)

    def has_taught(self, state: State) -> bool:
        return self._question(state) in self.taught

    def ask(self, state: State) -> int:
        """Return an answer to learn from. The simulator must be in `state`."""
        if not self.has_taught(state):
            self._simulator.meter.check_query()
            self.taught[self._question(state)] = state, self._answer(state)
            self._simulator.meter.charge_query()
        return self.taught[self._question(state)][1]

    def demonstrate(self, start: State, length: int) -> Trajectory:
        """Watch the expert play an episode."""
        self.demonstrations.append(follow(self._simulator, self._task, self._watch, start, length))
        return self.demonstrations[-1]

    def _question(self, state: State) -> Hashable:
        return self._expert.question(state.observation, state.step)

    def _watch(self, state: State) -> int:
        is_spent = self.check_queries == self._max_check_queries or len(self._answered) == self._all.max_expert_queries
        if is_spent and self._question(state) not in self._answered:
            raise CheckBudgetError("The budget of questions ran out while the expert's own play was being watched.")
        return self._answer(state)

    def _answer(self, state: State) -> int:
        action = self._expert(state.observation, state.step)
        if action not in self._simulator.available():
            raise InputError(f"The expert chose action {action} in {state.observation!r:.80}, which does not allow it.")
        self._answered.add(self._question(state))
        return action


def follow(simulator: Counted, task: Task, choose: Callable[[State], int], state: State, length: int) -> Trajectory:
    """Play from a state until the episode ends or reaches step `length`."""
    states = []
    actions = []
    rewards = []
    simulator.restore(state.checkpoint)
    while True:
        states.append(state)
        actions.append(choose(state))
        outcome = simulator.step(actions[-1])
        rewards.append(outcome.reward)
        step = state.step + 1
        psi = task.next_psi(outcome.observation, outcome.terminated, step)
        state = State(outcome.observation, step, psi, simulator.checkpoint())
        if task.is_last(outcome, step) or step >= length:
            return Trajectory(states, actions, rewards, state)
