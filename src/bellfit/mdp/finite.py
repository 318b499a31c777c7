"""A finite Markov decision process, checked once at the door."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats
from bellfit.base.errors import InputError
from bellfit.mdp.stage import Matrix, Outcomes, Stage


class FiniteMDP:
    """A known model with S states and A actions.

    Give `gamma` for an endless process, `horizon` for one of that many steps, or both. With `gamma=1` and no horizon
    the process is episodic: it must be able to reach states that earn nothing for ever.

    Args:
        transitions: dense (S, A, S), or dense or sparse (S * A, S) with row s * A + a. With a horizon also one for each
            step: (H, S, A, S), or a list of H sparse matrices.
        rewards: the means (S, A), or (S, A, S) where they depend on the next state. With a horizon also (H, S, A) or
            (H, S, A, S). A reward of -inf marks an unavailable action.
        start: a distribution (S,) or the index of one state. Uniform by default.
        allowed: (S, A) or (H, S, A), false where an action is unavailable. Its row and reward are ignored.
        terminal: a mask (S,) or indices of the states where the process ends. They come to absorb and earn nothing.
        states, actions: the labels for messages and output. 0, 1, 2, ... by default.

    Attributes:
        stages: one `Stage`, or one for each step where the dynamics depend on it. `stage(step)` picks the right one.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        gamma: float | None = None,
        *,
        horizon: int | None = None,
        start: Any = None,
        allowed: Any = None,
        terminal: Any = None,
        states: Sequence[Any] | None = None,
        actions: Sequence[Any] | None = None,
    ) -> None:
        if gamma is None and horizon is None:
            raise InputError("Give a discount (gamma), a horizon, or both.")
        self.gamma = 1.0 if gamma is None else float(gamma)
        self.horizon = horizon
        rewards = np.asarray(rewards, dtype=float)
        if isinstance(transitions, list | tuple) and sparse.issparse(transitions[0]):
            matrices = [sparse.csr_array(matrix, dtype=float) for matrix in transitions]
        elif sparse.issparse(transitions):
            matrices = [sparse.csr_array(transitions, dtype=float)]
        else:
            dense = np.asarray(transitions, dtype=float)
            matrices = [each.reshape(-1, each.shape[-1]) for each in (dense if dense.ndim == 4 else [dense])]
        self.n_states: int = matrices[0].shape[1]
        self.n_actions: int = matrices[0].shape[0] // self.n_states
        shape = (self.n_states, self.n_actions)
        self.states = range(self.n_states) if states is None else states
        self.actions = range(self.n_actions) if actions is None else actions
        if rewards.ndim == 2 or (rewards.ndim == 3 and rewards.shape != (horizon, *shape)):
            rewards = rewards[None]
        masks = np.ones((1, *shape), bool) if allowed is None else np.asarray(allowed, bool).reshape(-1, *shape)
        self.terminal = np.zeros(self.n_states, bool)
        if terminal is not None and len(terminal):
            self.terminal[np.asarray(terminal)] = True
        steps = range(max(len(matrices), len(rewards), len(masks)))
        self.stages = tuple(
            self._stage(matrices[step % len(matrices)], rewards[step % len(rewards)], masks[step % len(masks)])
            for step in steps
        )
        if start is None:
            start = np.full(self.n_states, 1 / self.n_states)
        self.start: Floats = np.asarray(start if np.ndim(start) else np.arange(self.n_states) == start, dtype=float)

    def _stage(self, matrix: Matrix, rewards: Floats, allowed: Bools) -> Stage:
        outcomes = None
        if rewards.ndim == 3:
            entries = sparse.coo_array(matrix)
            paid = rewards.reshape(matrix.shape)[entries.row, entries.col]
            outcomes = Outcomes(entries.tocsr().indptr, entries.col, entries.data, paid)
            rewards = np.bincount(entries.row, entries.data * paid, allowed.size).reshape(allowed.shape)
        allowed = (allowed & (rewards != -np.inf)) | self.terminal[:, None]
        live = allowed & ~self.terminal[:, None]
        if not live.all():
            ended = np.flatnonzero(np.repeat(self.terminal, self.n_actions))
            loops = sparse.csr_array((np.ones(len(ended)), (ended, ended // self.n_actions)), shape=matrix.shape)
            matrix = sparse.diags_array(live.ravel().astype(float)).tocsr() @ matrix + loops
        if not np.allclose(matrix.sum(axis=1), allowed.ravel()):
            raise InputError("A row of the transitions does not sum to one.")
        return Stage(matrix, np.where(live, rewards, 0.0), allowed, outcomes)

    def stage(self, step: int = 0) -> Stage:
        """Return the dynamics of a step, counted from 0."""
        return self.stages[step if len(self.stages) > 1 else 0]

    @property
    def transitions(self) -> Matrix:
        """The first step's (S * A, S) matrix, dense or CSR. `stage().dense()` gives (S, A, S)."""
        return self.stages[0].transitions

    @property
    def rewards(self) -> Floats:
        """The first step's mean rewards (S, A)."""
        return self.stages[0].rewards

    @property
    def allowed(self) -> Bools:
        """The first step's available actions (S, A)."""
        return self.stages[0].allowed
