"""Where the states are few, measure the whole model in the simulator and solve it. That needs no features."""

import dataclasses
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from bellfit.base.arrays import Ints
from bellfit.planning.lookahead import Lookahead
from bellfit.planning.policies import TablePolicy, state_code
from bellfit.planning.setting import Setting
from bellfit.planning.task import not_finite
from bellfit.simulators.protocols import observation_key

MAX_STATES = 100_000
_MAX_TABLE = 5_000_000  # steps times states, of a policy that depends on the step
_MAX_DRAWS = 512  # of each state and action
_DRAWS_IF_SURE = 32  # where no action has yet had two outcomes
_TRIAL_STATES = 1000  # If paths from so many states hardly ever meet, the states are taken to be endless.
_END = -1


class SampledModel:
    """The states that can be reached, breadth first, and the outcomes of each action there. It pools the steps."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._numbers: dict[Hashable, int] = {}
        self._states: list[tuple[Any, int, Any]] = []  # an observation, its step and its checkpoint
        self._outcomes: dict[tuple[int, int], Counter[int]] = {}  # by state and action
        self._rewards: dict[tuple[int, int], list[float]] = {}
        self._sources: dict[int, int] = {}  # the first state that led to each
        self._merges: set[tuple[int, int]] = set()  # moves to a state that had been reached in another way
        for start in setting.starts.distinct:
            self._number(start.observation, 0, start.checkpoint)

    def measure(self, deterministic: bool, samples: int) -> bool:
        """Draw ever more of each action, within `samples`. Return False if that did not cover all the states."""
        meter = self._setting.simulator.meter
        last_sample = meter.samples + samples
        draws = 1
        while self._sweep(draws, last_sample):
            is_sure = all(len(self._outcomes[pair]) == len(set(paid)) == 1 for pair, paid in self._rewards.items())
            affordable = (last_sample - meter.samples) // len(self._outcomes)
            if deterministic or draws >= (_DRAWS_IF_SURE if is_sure else _MAX_DRAWS) or affordable < 2 * draws:
                return True
            draws *= 2
        return False

    def knows(self, observation: Any) -> bool:
        return observation_key(observation) in self._numbers

    def _sweep(self, draws: int, last_sample: int) -> bool:
        simulator = self._setting.simulator
        for state, (_, _, checkpoint) in enumerate(self._states):  # The list grows as it is read.
            is_endless = state >= _TRIAL_STATES and 100 * len(self._merges) < state
            if is_endless or len(self._states) > MAX_STATES or simulator.meter.samples > last_sample:
                return False
            self._setting.progress("measuring the model", state, len(self._states))
            if checkpoint is not None:
                simulator.restore(checkpoint)
                for action in simulator.available():
                    self._draw(state, action, draws)
        return True

    def _draw(self, state: int, action: int, draws: int) -> None:
        simulator = self._setting.simulator
        observation, step, checkpoint = self._states[state]
        outcomes = self._outcomes.setdefault((state, action), Counter())
        rewards = self._rewards.setdefault((state, action), [])
        while len(rewards) < draws:
            outcome = simulator.step(action)
            if not np.isfinite(outcome.reward):
                raise not_finite(observation, step)
            following = _END
            if not outcome.terminated:
                following = self._numbers.get(observation_key(outcome.observation), len(self._states))
                if following == len(self._states):
                    is_last = self._setting.task.is_last(outcome, step + 1)
                    self._number(outcome.observation, step + 1, None if is_last else simulator.checkpoint())
                if self._sources.setdefault(following, state) != state or following <= state:
                    self._merges.add((state, following))
            outcomes[following] += 1
            rewards.append(outcome.reward)
            simulator.restore(checkpoint)

    def _number(self, observation: Any, step: int, checkpoint: Any) -> None:
        self._numbers[observation_key(observation)] = len(self._states)
        self._states.append((observation, step, checkpoint))

    def solve(self, elsewhere: Lookahead) -> tuple[TablePolicy, float]:
        """Return the model's best policy and its value there. It acts as `elsewhere` does in other states."""
        actions, value = self._best_actions()
        settings = {field.name: getattr(elsewhere, field.name) for field in dataclasses.fields(Lookahead)}
        codes = np.array([state_code(observation) for observation, _, _ in self._states], np.uint64)
        table = (actions[:, : len(codes)] + self._setting.simulator.actions[0]).astype(np.int32)
        return TablePolicy(**settings, codes=codes, table=table), value

    def _best_actions(self) -> tuple[Ints, float]:
        from bellfit.mdp.evaluation import evaluate_policy
        from bellfit.mdp.solver import solve

        task = self._setting.task
        if task.horizon is None:
            best = solve(self._mdp(task.gamma, None))
            return best.actions[None], best.start_value
        # A slight discount makes one rule serve all steps, and makes it hurry where waiting is free.
        steady = solve(self._mdp(min(task.gamma, 1 - 0.1 / task.horizon), None))
        if task.horizon * len(self._states) > _MAX_TABLE:
            return steady.actions[None], steady.start_value
        mdp = self._mdp(task.gamma, task.horizon)
        value = evaluate_policy(mdp, steady.actions).start_value
        best = solve(mdp)
        if task.stationary or best.start_value <= value + self._setting.epsilon / 10:
            return steady.actions[None], value
        return best.actions, best.start_value

    def _mdp(self, gamma: float, horizon: int | None) -> Any:
        from scipy import sparse

        from bellfit.mdp.finite import FiniteMDP

        actions = self._setting.simulator.actions
        size = len(self._states) + 1  # The last state is the end.
        rewards = np.full((size, len(actions)), -np.inf)
        entries = []
        for (state, action), paid in self._rewards.items():
            rewards[state, action - actions[0]] = np.mean(paid)
            row = state * len(actions) + action - actions[0]
            entries += [(count / len(paid), row, to % size) for to, count in self._outcomes[state, action].items()]
        probabilities, rows, columns = zip(*entries, strict=True)
        transitions = sparse.csr_array((probabilities, (rows, columns)), (rewards.size, size))
        counts = self._setting.starts.counts
        start = np.pad(counts, (0, size - len(counts))) / sum(counts)
        terminal = np.isinf(rewards).all(axis=1)
        return FiniteMDP(transitions, rewards, gamma, horizon=horizon, start=start, terminal=terminal)
