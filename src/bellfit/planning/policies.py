"""The policies that a plan falls back on where the features fail. Each holds numbers only, so it can be saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.planning.lookahead import Look, Lookahead, decided
from bellfit.planning.scores import Scored
from bellfit.planning.task import State
from bellfit.simulators.answers import digest
from bellfit.simulators.meter import Counted


def state_code(observation: Any) -> int:
    """Return 64 bits that identify an observation in every run."""
    return int(digest(observation)[:16], 16)


@dataclass(frozen=True, eq=False, kw_only=True)
class TablePolicy(Lookahead):
    """Looks its action up. In a state that the table lacks, it looks ahead as usual."""

    codes: Ints  # (states,) of `state_code`
    table: Ints  # (1 or steps, states) the actions

    @cached_property
    def _columns(self) -> dict[int, int]:
        return {code: column for column, code in enumerate(self.codes.tolist())}

    def __call__(self, simulator: Counted, state: State) -> Look:
        column = self._columns.get(state_code(state.observation))
        if column is not None:
            action = int(self.table[min(state.step, len(self.table) - 1), column])
            if action in simulator.available():
                return decided(state, action)
        return super().__call__(simulator, state)


def observed_numbers(observation: Any) -> Floats:
    """Return the numbers that an observation holds, in one vector."""
    if isinstance(observation, np.ndarray) and observation.dtype.kind in "biuf":
        return observation.ravel()
    if isinstance(observation, Real | np.bool_):
        return np.array([float(observation)])
    if isinstance(observation, Mapping):
        return observed_numbers([observation[name] for name in sorted(observation, key=str)])
    if isinstance(observation, tuple | list):
        return np.concatenate([np.zeros(0), *map(observed_numbers, observation)])
    return np.zeros(0)


def classifier_inputs(state: State, width: int) -> Floats:
    """Return `width` numbers: the step, the features, and as many of the observation's numbers as fit."""
    inputs = np.zeros(width)
    found = np.concatenate([[state.step], state.psi, observed_numbers(state.observation)])[:width]
    np.copyto(inputs[: len(found)], found, where=np.isfinite(found))
    return inputs


def basis(points: Floats, centres: Floats) -> Floats:
    """Return a constant, the points themselves, and a Gaussian bump at each centre."""
    squares = np.square(points).sum(axis=1)[:, None] + np.square(centres).sum(axis=1) - 2 * points @ centres.T
    return np.hstack([np.ones((len(points), 1)), points, np.exp(-squares)])


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassifierPolicy(Lookahead):
    """Takes the action whose score is highest. It does not look ahead."""

    shift: Floats  # (inputs,)
    scale: Floats  # (inputs,), 0 for one that is not used
    centres: Floats  # (centres, inputs), shifted and scaled
    weights: Floats  # (basis functions, labels)
    labels: Ints  # the actions that the expert has taken

    def scores(self, inputs: Floats) -> Floats:
        return basis((inputs - self.shift) * self.scale, self.centres) @ self.weights

    def __call__(self, simulator: Counted, state: State) -> Look:
        scores = self.scores(classifier_inputs(state, len(self.shift))[None])[0]
        available = simulator.available()
        ranked = self.labels[np.argsort(-scores)].tolist()
        return decided(state, next((action for action in ranked if action in available), available[0]))


FALLBACKS: dict[str, type[Lookahead]] = {"model": TablePolicy, "classifier": ClassifierPolicy, "scores": Scored}
"""By the names that results and plan files use."""
