"""An environment's observations as states: exact where they repeat, and cells of a grid where they do not."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy import sparse

from bellfit.approx.forest import Forest
from bellfit.approx.protocol import QFunction
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.approx.table import StateIndex, TableFunction
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.logs.schema import Schema, StateColumn
from bellfit.simulators.collect import Decision, observation_columns
from bellfit.simulators.protocols import observation_key

_CELLS_A_RANGE = 24  # A grid is no finer than this across a column's bounds, unless those are very loose.
# The grid is coarsened until random play fills at most so many cells, with up to four columns, five, and more. Fewer
# would leave each column too few levels to tell which way things move.
_FIRST_CELLS = (80, 200, 500)
_FULL_TABLE = 2_000_000  # numbers; a larger table keeps only the steps at which a state's action changes
_IMITATED = 50_000
_MAX_ONE_HOT = 5000


def _leaves(space: spaces.Space[Any]) -> list[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [
            leaf for part in (space.values() if isinstance(space, spaces.Dict) else space) for leaf in _leaves(part)
        ]
    return [space]


def _bounds(space: spaces.Space[Any]) -> Floats:
    """Return the least and the greatest value of each state column, (2, columns)."""
    parts = []
    for leaf in _leaves(space):
        if isinstance(leaf, spaces.Box):
            low, high = leaf.low, leaf.high
        elif isinstance(leaf, spaces.MultiBinary):
            low, high = np.zeros(leaf.shape), np.ones(leaf.shape)
        else:
            low, high = leaf.start, leaf.start + (leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec) - 1
        parts.append(np.array([np.ravel(low), np.ravel(high)], float))
    return np.hstack(parts)


def has_floats(space: spaces.Space[Any]) -> bool:
    """Say whether only the data can tell if the states are finite in number."""
    return any(isinstance(leaf, spaces.Box) and np.dtype(leaf.dtype).kind == "f" for leaf in _leaves(space))


def _numbers(space: spaces.Space[Any], observations: Sequence[Any]) -> Floats:
    try:
        if isinstance(space, spaces.Box):
            return np.array(observations, float).reshape(len(observations), math.prod(space.shape))
        return np.column_stack(list(observation_columns(space, observations).values())).astype(float)
    except InputError:
        raise
    except (TypeError, ValueError, LookupError) as error:
        raise InputError(
            f"The environment showed {observations[0]!r:.80}, which does not fit its observation space, {space}."
        ) from error


def finite_states(states: Floats) -> Floats:
    if not np.isfinite(states).all():
        raise InputError("The environment showed NaN or infinity. Observations must be finite.")
    return states


def continuous_columns(space: spaces.Space[Any], observations: Sequence[Any]) -> Bools:
    """Return the columns that hold fractions which seldom repeat."""
    ordered = np.sort(_numbers(space, observations), axis=0)
    distinct = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
    return (2 * distinct > len(ordered)) & (ordered != np.round(ordered)).any(axis=0)


def _widths(sample: Floats, bounds: Floats) -> Floats:
    """Return a cell's width in each column. Random play stays near the start, so its spread is only a lower limit."""
    spread = sample.std(axis=0) + 1e-300
    by_bounds = (bounds[1] - bounds[0]) / _CELLS_A_RANGE
    return np.where(by_bounds > 100 * spread, spread, np.clip(by_bounds, spread, 4 * spread))


class Observations:
    """How one environment's observations become states. `seen` are some that random play gave."""

    def __init__(self, space: spaces.Space[Any], actions: range, horizon: int, seen: Sequence[Any]) -> None:
        self.space, self._horizon = space, horizon
        self._first = numbers = _numbers(space, seen)
        columns = [StateColumn(name) for name in observation_columns(space, seen[:1])]
        clock = [StateColumn("step", kind="integer")] if horizon > 1 else []
        self.schema = Schema((*columns, *clock), tuple(actions), len(columns) if clock else None)
        self._binned = continuous_columns(space, seen)
        self.continuous = bool(self._binned.any())
        if self.continuous:
            sample = finite_states(numbers[:, self._binned])
            self._middle = np.median(sample, axis=0)
            self._width = _widths(sample, _bounds(space)[:, self._binned])
            most = _FIRST_CELLS[min(max(sample.shape[1] - 4, 0), 2)]
            while len(np.unique(np.round((sample - self._middle) / self._width), axis=0)) > most:
                self._width *= 1.1

    def cell_widths(self) -> Floats:
        """Return a width for every column, such that its bounds hold at least a dozen cells."""
        bounds = _bounds(self.space)
        widths = np.where(np.ptp(self._first, axis=0) > 0, _widths(finite_states(self._first), bounds), 1.0)
        return np.minimum(widths, np.where(bounds[1] > bounds[0], 2 * (bounds[1] - bounds[0]) / _CELLS_A_RANGE, 1.0))

    def numbers(self, observations: Sequence[Any]) -> Floats:
        """Return the state columns without the step."""
        return _numbers(self.space, observations)

    def key(self, observation: Any) -> Hashable:
        """Return a value that is equal for observations that count as one state."""
        return self._centres([observation]).tobytes() if self.continuous else observation_key(observation)

    def _centres(self, observations: Sequence[Any]) -> Floats:
        numbers = _numbers(self.space, observations)
        if self.continuous:
            cells = np.rint((numbers[:, self._binned] - self._middle) / self._width)
            numbers[:, self._binned] = self._middle + self._width * cells
        return numbers

    def encode(self, observations: Sequence[Any], steps: Sequence[int] | Ints) -> Floats:
        """Return the states that a policy reads. One observation may stand for all the steps."""
        return self._with_clock(_numbers(self.space, observations), steps)

    def _with_clock(self, numbers: Floats, steps: Sequence[int] | Ints) -> Floats:
        rows = np.broadcast_to(numbers, (len(steps), numbers.shape[1]))
        return np.column_stack([rows, steps]) if self._horizon > 1 else rows.copy()

    def table(self, examples: Sequence[Any], actions: Ints) -> QFunction:
        """Return the function that takes actions[step, example], or where that is -1 the nearest step's action."""
        kept = actions >= 0
        if self.continuous or kept.sum() * len(self.schema.columns) > _FULL_TABLE:
            kept[1:-1] &= (actions[1:-1] != actions[:-2]) | (actions[1:-1] != actions[2:])
        steps, numbers = np.nonzero(kept)
        states = finite_states(self._with_clock(self._centres(examples)[numbers], steps))
        # A stranger borrows from the nearest state first, and only then from the nearest step.
        weights = np.where(np.arange(states.shape[1]) == self.schema.clock, 1e-3, 1.0)
        index = StateIndex(states, Standardiser.of(self.schema, states).weighted(weights))
        return TableFunction(index, np.eye(len(self.schema.actions))[actions[kept]])

    def imitate(
        self, choose: Callable[[Any, int], int], decisions: Sequence[Decision], rng: np.random.Generator
    ) -> QFunction:
        """Return a function that a policy file can hold, and that chooses alike: exactly so on finite states seen."""
        if not self.continuous:
            visits = {(self.key(each.observation), each.step): each.observation for each in decisions}
            examples = {key: observation for (key, _), observation in visits.items()}
            numbers = {key: number for number, key in enumerate(examples)}
            actions = np.full((self._horizon, len(examples)), -1)
            for (key, step), observation in visits.items():
                actions[step, numbers[key]] = choose(observation, step)
            return self.table(list(examples.values()), actions)
        shown = decisions[:: 1 + len(decisions) // _IMITATED]
        chosen = np.array([choose(each.observation, each.step) for each in shown])
        states = self.encode([each.observation for each in shown], [each.step for each in shown])
        state, action = np.indices((len(shown), len(self.schema.actions))).reshape(2, -1)
        agrees = (chosen[state] == action) * 1.0
        sample = Sample(
            schema=self.schema,
            states=states,
            allowed=None,
            starts=np.full(len(shown), 1 / len(shown)),
            of_point=np.arange(len(shown)),
            of_row=np.arange(len(state)),
            state=state,
            action=action,
            count=np.ones(len(state)),
            reward=agrees,
            successors=sparse.csr_array((len(state), len(shown))),
        )
        fitter = Forest(trees=10, min_leaf=2).bind(sample, rng)
        fitter.adapt(agrees)
        fitter.fit(agrees)
        return fitter.function()

    def one_hot(self) -> Callable[[Any, int], Floats]:
        """Return features with one coordinate a state: the observation itself, if it is such a vector already."""
        if np.isin(self._first, (0, 1)).all() and (self._first.sum(axis=1) <= 1).all() and self._first.shape[1] > 2:
            return lambda observation, step: _numbers(self.space, [observation])[0]
        low, high = _bounds(self.space)
        if has_floats(self.space) or np.log(high - low + 1).sum() > math.log(_MAX_ONE_HOT):
            raise InputError(
                f"This method needs features for observations of {self.space}: a function of (observation, step) that "
                "returns a vector. Give one, or choose the method ucbvi."
            )
        sizes = tuple((high - low + 1).astype(int).tolist())

        def features(observation: Any, step: int) -> Floats:
            vector = np.zeros(sizes)
            vector[tuple((_numbers(self.space, [observation])[0] - low).astype(int))] = 1
            return vector.ravel()

        return features
