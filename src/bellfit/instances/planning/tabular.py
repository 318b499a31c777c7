"""Goal tasks that are small enough to solve exactly, with features in which the expert's value is linear."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.mdp.finite import FiniteMDP
from bellfit.planning.plan import Plan
from bellfit.simulators.finite import FiniteSimulator


@dataclass(frozen=True, eq=False)
class GoalTask:
    """An undiscounted task whose episodes are cut at `horizon`. An observation is the index of a state of `mdp`."""

    env: Callable[[], Any]  # makes it as a Gymnasium environment
    mdp: FiniteMDP
    psi: Floats  # (states, d), zero in terminal states
    horizon: int
    deterministic: bool
    gamma: float = 1.0
    stationary: bool = True

    @cached_property
    def _optimal_q(self) -> Floats:
        v = np.zeros(self.mdp.n_states)
        for _ in range(self.horizon):
            v = self.mdp.stage().backup(v, 1.0).max(axis=1)
        return self.mdp.stage().backup(v, 1.0)

    @cached_property
    def expert_actions(self) -> Ints:
        """An optimal policy. Ties go to the lowest action."""
        return np.argmax(self._optimal_q >= self._optimal_q.max(axis=1, keepdims=True) - 1e-9, axis=1)

    @cached_property
    def theta(self) -> Floats:
        """The least-squares fit of the expert's value."""
        live = self.psi.any(axis=1)
        return np.linalg.lstsq(self.psi[live], self._optimal_q.max(axis=1)[live])[0]

    @property
    def dimension(self) -> int:
        return self.psi.shape[1]

    @property
    def bound(self) -> float:
        return 2 * float(np.linalg.norm(self.theta))

    @property
    def expert_value(self) -> float:
        return self._value(self.expert_actions)

    def features(self, observation: int, step: int = 0) -> Floats:
        return self.psi[observation]

    def expert(self, observation: int, step: int = 0) -> int:
        return int(self.expert_actions[observation])

    def simulator(self, seed: int = 0) -> FiniteSimulator:
        return FiniteSimulator(self.mdp, seed)

    @cached_property
    def _rows(self) -> Floats:
        return np.dstack([self.mdp.rewards, self.mdp.stage().expect(self.psi) - self.psi[:, None]])

    def rows(self, observation: int, step: int = 0) -> Floats:
        """Return the exact TD rows of a state, (actions, 1 + d)."""
        return self._rows[observation]

    def _value(self, actions: Any) -> float:
        chain, rewards = self.mdp.stage().chain(np.eye(self.mdp.n_actions)[actions])
        v = np.zeros(self.mdp.n_states)
        for _ in range(self.horizon):
            v = rewards + chain @ v
        return float(self.mdp.start @ v)

    def exact_loss(self, choose: Callable[[Floats], int], enough: float = math.inf) -> float:
        """Return the exact loss of a policy that picks among exact rows. It is quick, so `enough` is not needed."""
        return self.expert_value - self._value([choose(rows) for rows in self._rows])

    def loss(self, plan: Plan, seed: int = 0) -> float:
        """Return the exact loss of the actions that a plan takes when asked once in each state."""
        simulator = self.simulator(seed)
        return self.expert_value - self._value([plan.act(simulator, state, 0) for state in range(self.mdp.n_states)])


def taxi(*, rainy: bool = False, generic: bool = False) -> GoalTask:
    """Gymnasium's Taxi, with 116 features of rank 112: the cell and target, and the trip while the passenger waits.

    With `generic` the features are instead one-hot row, column, passenger and destination, which are not enough.
    """
    make = partial(gymnasium.make, "Taxi-v4", is_rainy=rainy)
    rules: Any = make().unwrapped
    states, actions = len(rules.P), len(rules.P[0])
    transitions, rewards = sparse.lil_array((states * actions, states)), np.zeros((states, actions))
    psi, delivered = np.zeros((states, 19 if generic else 116)), np.zeros(states, dtype=bool)
    for state in range(states):
        row, column, passenger, destination = rules.decode(state)
        delivered[state] = passenger == destination
        if generic:
            psi[state, [row, 5 + column, 10 + passenger, 15 + destination]] = 1
        elif passenger == 4:  # Aboard.
            psi[state, (5 * row + column) * 4 + destination] = 1
        else:
            psi[state, [(5 * row + column) * 4 + passenger, 100 + 4 * passenger + destination]] = 1
        for action in range(actions):
            for probability, following, reward, _ in rules.P[state][action]:
                transitions[state * actions + action, following] += probability
                rewards[state, action] += probability * reward
    psi[delivered] = 0
    mdp = FiniteMDP(transitions.tocsr(), rewards, 1.0, start=rules.initial_state_distrib, terminal=delivered)
    return GoalTask(make, mdp, psi, 200, not rainy)


class Grid(gymnasium.Env[Any, Any]):
    """Walk up, left, down or right from a random cell to the bottom right one, at a cost of 1 a step."""

    def __init__(self, size: int = 50) -> None:
        self.action_space = gymnasium.spaces.Discrete(4)
        self.observation_space = gymnasium.spaces.Discrete(size * size)
        self.size, self.cell = size, 0

    def moved(self, cell: int, action: int) -> int:
        row, column = divmod(cell, self.size)
        down, right = ((-1, 0), (0, -1), (1, 0), (0, 1))[action]
        return min(max(row + down, 0), self.size - 1) * self.size + min(max(column + right, 0), self.size - 1)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(self.size**2 - 1))
        return self.cell, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.cell = self.moved(self.cell, action)
        return self.cell, -1.0, self.cell == self.size**2 - 1, False, {}


def grid(size: int = 50) -> GoalTask:
    """The grid, with two features: the rows and the columns to go. The expert goes down, and then right."""
    rules, cells = Grid(size), np.arange(size * size)
    following = [rules.moved(cell, action) for cell in range(size * size) for action in range(4)]
    transitions = sparse.csr_array((np.ones(len(following)), following, np.arange(len(following) + 1)))
    start = (cells < cells[-1]) / cells[-1]
    mdp = FiniteMDP(transitions, np.full((len(cells), 4), -1.0), 1.0, start=start, terminal=cells[-1:])
    return GoalTask(
        partial(Grid, size), mdp, (size - 1 - np.column_stack(np.divmod(cells, size))) / size, 2 * size, True
    )
