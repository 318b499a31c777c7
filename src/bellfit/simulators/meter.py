"""The one place that counts samples, resets and expert queries, and that enforces budgets."""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.errors import BellfitError, InputError
from bellfit.simulators.protocols import Expert, Generative, Outcome, Samples, Transition, Tried, observation_key


class BudgetError(BellfitError):
    """The next call would cost more than is left. Nothing was charged for it."""


@dataclass
class Meter:
    """What has been spent, and the most that may be. None is no limit."""

    max_samples: int | None = None
    max_resets: int | None = None
    max_expert_queries: int | None = None
    samples: int = 0  # transitions drawn
    resets: int = 0  # returns to an earlier state, and jumps to a new one
    episodes: int = 0
    expert_queries: int = 0

    def charge(self, samples: int = 0, resets: int = 0) -> None:
        if self.max_samples is not None and self.samples + samples > self.max_samples:
            raise BudgetError("The budget of samples is spent. Raise it, or ask for less accuracy.")
        if self.max_resets is not None and self.resets + resets > self.max_resets:
            raise BudgetError("The budget of resets is spent. Raise it, or ask for less accuracy.")
        self.samples += samples
        self.resets += resets

    def check_query(self) -> None:
        """Raise unless one more query is within the budget."""
        if self.max_expert_queries is not None and self.expert_queries >= self.max_expert_queries:
            raise BudgetError(f"The budget of {self.max_expert_queries} expert queries is spent. Raise it to go on.")

    def charge_query(self) -> None:
        self.check_query()
        self.expert_queries += 1


class Counted(Generative):
    """A simulator of any protocol, with every call charged to a meter. It grants no access that the simulator lacks."""

    def __init__(self, simulator: Any, meter: Meter | None = None) -> None:
        self._simulator = simulator
        self.meter = Meter() if meter is None else meter
        self.actions = getattr(simulator, "actions", range(0))
        self._try_each = getattr(simulator, "try_each", self._try_in_turn)

    def transitions(self, count: int) -> list[Transition]:
        self.meter.charge(count)
        return self._simulator.transitions(count)

    def reseed(self, rng: np.random.Generator) -> None:
        self._simulator.reseed(rng)

    def start(self) -> Any:
        self.meter.episodes += 1
        return self._simulator.start()

    def step(self, action: int) -> Outcome:
        self.meter.charge(1)
        return self._simulator.step(action)

    def available(self) -> Sequence[int]:
        return self._simulator.available()

    def checkpoint(self) -> Any:
        return self._simulator.checkpoint()

    def restore(self, checkpoint: Any) -> None:
        self.meter.charge(0, 1)
        self._simulator.restore(checkpoint)

    def sample(self, action: int, count: int) -> Samples:
        self.meter.charge(count, count)
        return self._simulator.sample(action, count)

    def try_each(self, actions: Sequence[int], checkpoint: Any) -> Tried:
        """Draw one outcome of each action from the current state, whose checkpoint is given, and stay there."""
        self.meter.charge(len(actions), len(actions))
        return self._try_each(actions, checkpoint)

    def _try_in_turn(self, actions: Sequence[int], checkpoint: Any) -> Tried:
        outcomes = []
        for action in actions:
            outcomes.append(self._simulator.step(action))
            self._simulator.restore(checkpoint)
        observations, rewards, terminated, _ = zip(*outcomes, strict=True)
        return observations, rewards, terminated

    def place(self, observation: Any, step: int = 0) -> None:
        self.meter.charge(0, 1)
        self._simulator.place(observation, step)


class CountedExpert:
    """An expert who is never asked the same thing twice. One query is one distinct state shown.

    With `stationary`, the answer is taken not to depend on the step.
    """

    def __init__(self, expert: Expert, actions: range, meter: Meter, *, stationary: bool = False) -> None:
        self._expert, self._actions, self._meter, self._stationary = expert, actions, meter, stationary
        self._answers: dict[Hashable, int] = {}

    def question(self, observation: Any, step: int) -> Hashable:
        """Return a value that is equal for questions that are the same."""
        return observation_key(observation), None if self._stationary else step

    def __call__(self, observation: Any, step: int) -> int:
        question = self.question(observation, step)
        if question not in self._answers:
            self._meter.charge_query()
            self._answers[question] = self._checked(self._expert(observation, step), step)
        return self._answers[question]

    def _checked(self, answer: Any, step: int) -> int:
        try:
            action = operator.index(answer.item() if isinstance(answer, np.ndarray) else answer)
        except (TypeError, ValueError):
            action = None
        if action is None or action not in self._actions:
            raise InputError(
                f"The expert answered {answer!r:.80} at step {step}, which is not an action. "
                f"It must return a whole number from {self._actions[0]} to {self._actions[-1]}."
            )
        return action
