"""A linear class laid over a model, cut into the blocks of steps that share one parameter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError, LimitError
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.inputs import Place, by_step, finite_numbers, live_pairs, step_count
from bellfit.mdp.measures.span import Span
from bellfit.mdp.solver import Solution, solve_finely
from bellfit.mdp.stage import Matrix

MAX_FEATURE_ENTRIES = 10**8


@dataclass(frozen=True, eq=False)
class Block:
    """The live pairs of some steps, one a row, in order of step, state and action."""

    index: tuple[Ints, Ints, Ints]  # step, state and action of each row
    features: Floats  # (rows, d)

    @cached_property
    def span(self) -> Span:
        return Span(self.features)

    @cached_property
    def first(self) -> Ints:
        """The first row of each state, and then the number of rows."""
        steps, states, _ = self.index
        return np.append(np.flatnonzero(np.diff(steps, prepend=-1) | np.diff(states, prepend=-1)), len(steps))

    @cached_property
    def owner(self) -> Ints:
        """The state of each row, as an index into `first`."""
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    def best(self, scores: Floats) -> Floats:
        """Return each state's largest score."""
        return np.maximum.reduceat(scores, self.first[:-1])

    def place(self, row: int) -> Place:
        return Place(*(int(axis[row]) for axis in self.index))


def feature_table(mdp: FiniteMDP, features: Any, name: str, shape: tuple[int, ...]) -> tuple[Floats, bool]:
    """Return features as (steps, *shape, d), and whether they came with a step axis."""
    if np.size(features) * (step_count(mdp) if np.ndim(features) <= len(shape) + 1 else 1) > MAX_FEATURE_ENTRIES:
        raise LimitError(f"{name} has over {MAX_FEATURE_ENTRIES:,} entries over all steps. Use fewer features.")
    table = finite_numbers(features, name)
    if table.shape == shape:
        table = table[..., None]
    if not table.size or not table.ndim:
        raise InputError(f"{name} is empty. Give at least one feature.")
    return by_step(mdp, table, name, (*shape, table.shape[-1])), table.ndim > len(shape) + 1


def has_theta_per_step(mdp: FiniteMDP, stepped: bool, asked: bool | None) -> bool:
    """By default, features with a step axis share one parameter, and those without get one for each step."""
    return mdp.horizon is not None and (not stepped if asked is None else asked)


class LinearClass:
    """The functions phi(s, a) . theta on a model. See `realizability` for the arguments."""

    def __init__(self, mdp: FiniteMDP, features: Any, theta_per_step: bool | None = None) -> None:
        self.mdp = mdp
        table, stepped = feature_table(mdp, features, "features", mdp.allowed.shape)
        self.per_step = has_theta_per_step(mdp, stepped, theta_per_step)
        exits = mdp.absorbing & ~table.any(axis=(0, 2, 3))
        index = np.nonzero(live_pairs(mdp) & ~exits[:, None])
        if not len(index[0]):
            raise InputError("Every state of this model is terminal, so there is nothing to measure.")
        cuts = np.searchsorted(index[0], np.arange(1, step_count(mdp) if self.per_step else 1))
        parts = zip(*(np.split(axis, cuts) for axis in index), strict=True)
        self.blocks = [Block(part, table[part]) for part in parts]
        # Where neither the dynamics nor the features change, all steps but the last back up alike.
        alike = self.per_step and not stepped and len(mdp.stages) == 1
        self.distinct = sorted({0, len(self.blocks) - 1} if alike else range(len(self.blocks)))

    @cached_property
    def solution(self) -> Solution:
        return solve_finely(self.mdp)

    def rows(self, table: Floats) -> list[Floats]:
        """Cut a table over ([steps,] S, A) into each block's rows."""
        table = table.reshape(-1, *self.mdp.allowed.shape)
        return [table[block.index] for block in self.blocks]

    def theta(self, parts: list[Floats]) -> Floats:
        return np.stack(parts) if self.per_step else parts[0]

    def dynamics(self, number: int) -> tuple[Floats, Matrix, Block]:
        """Return a block's rewards, its sparse (rows, next states) transitions, and the block of those states.

        Exits have no column, and the last step of a horizon has only empty rows.
        """
        mdp, block = self.mdp, self.blocks[number]
        following = self.blocks[min(number + 1, len(self.blocks) - 1)]
        steps, states, actions = block.index
        next_steps, next_states, _ = (axis[following.first[:-1]] for axis in following.index)
        rewards, matrices = [], []
        for step in np.unique(steps).tolist():
            stage, here = mdp.stage(step), steps == step
            pairs = states[here] * mdp.n_actions + actions[here]
            columns = np.flatnonzero(next_steps == (step + 1 if mdp.horizon else 0))
            placing = sparse.csr_array(
                (np.ones(len(columns)), (next_states[columns], columns)), shape=(mdp.n_states, len(next_states))
            )
            rewards.append(stage.rewards.ravel()[pairs])
            matrices.append(sparse.csr_array(stage.transitions[pairs]) @ placing)
        return np.concatenate(rewards), sparse.vstack(matrices, format="csr"), following
