"""A finite Markov decision process, checked once at the door."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from bellfit.base.arrays import Bools, Floats
from bellfit.base.errors import InputError, LimitError
from bellfit.mdp.checks import SUM_TOLERANCE, as_matrices, checked_stage, numbers, whole_number
from bellfit.mdp.episodic import shortest_path_form
from bellfit.mdp.stage import Matrix, Outcomes, Stage

MAX_HORIZON = 10**6
MAX_STEP_STATES = 10**9


class FiniteMDP:
    """A known model with S states and A actions.

    Give `gamma` for an endless process, `horizon` for one of that many steps, or both. With `gamma=1` and no horizon
    the process is episodic: it must be able to reach states that earn nothing for ever.

    Valid arrays are kept without a copy, so do not write to them afterwards.

    Args:
        transitions: dense (S, A, S), or dense or sparse (S * A, S) with row s * A + a. With a horizon also one for each
            step: (H, S, A, S), or a list of H sparse matrices.
        rewards: the means (S, A), or (S, A, S) where they depend on the next state. With a horizon also (H, S, A) or
            (H, S, A, S). A reward of -inf marks an unavailable action. For other random rewards see `read_model`.
        start: a distribution (S,) or the index of one state. By default, uniform on those that are not terminal.
        allowed: (S, A) or (H, S, A), false where an action is unavailable. Its row and reward are ignored.
        terminal: a mask (S,) or indices of the states where the process ends. They come to absorb and earn nothing.
        states, actions: the labels for messages and output. 0, 1, 2, ... by default.

    Attributes:
        stages: one `Stage`, or one for each step where the dynamics depend on it. `stage(step)` picks the right one.
        episodes: the form in which an episodic model is solved, and otherwise None.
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
        self.gamma, self.horizon = _criterion(gamma, horizon)
        matrices = as_matrices(transitions)
        if any(matrix.shape != matrices[0].shape for matrix in matrices):
            raise InputError("The steps' transitions differ in shape. Give every step the same states and actions.")
        self.n_states: int = matrices[0].shape[1]
        self.n_actions: int = matrices[0].shape[0] // self.n_states
        shape = self.n_states, self.n_actions
        if (self.horizon or 1) * self.n_states > MAX_STEP_STATES:
            raise LimitError(
                f"The horizon times the states is over {MAX_STEP_STATES:,}. Use a discount, not a horizon."
            )
        self.states = _labels(states, self.n_states, "states")
        self.actions = _labels(actions, self.n_actions, "actions")
        self.terminal = self._state_mask(terminal)
        self.start = self._start(start)

        masks = np.ones(shape, bool) if allowed is None else numbers(allowed, "allowed") != 0
        if masks.shape[-2:] != shape or masks.ndim > 3:
            raise InputError(f"allowed has shape {masks.shape}. Give {shape}: states by actions.")
        parts: dict[str, Any] = {
            "transitions": matrices,
            "rewards": self._rewards_by_step(rewards, len(matrices)),
            "allowed": np.ascontiguousarray(masks).reshape(-1, *shape),
        }
        for name, part in parts.items():
            if len(part) not in (1, self.horizon):
                raise InputError(
                    f"{name} is given for {len(part)} steps, and the horizon is {horizon}. Make them agree."
                )
        steps = max(map(len, parts.values()))
        stages = []
        for step in range(steps):
            matrix, paid, mask = (part[step % len(part)] for part in parts.values())
            namer = partial(self.name, step=step if steps > 1 else None)
            stages.append(checked_stage(matrix, paid, mask, self.terminal, namer))
        self.stages = tuple(stages)
        self.episodes = shortest_path_form(stages[0], self.name) if self.gamma == 1 and horizon is None else None

    def _rewards_by_step(self, rewards: Any, matrices: int) -> Any:
        if isinstance(rewards, list) and rewards and isinstance(rewards[0], Outcomes):
            return rewards
        rewards, shape = numbers(rewards, "rewards"), (self.n_states, self.n_actions)
        by_next_state = (*shape, self.n_states)
        if rewards.shape == (self.n_states * self.n_actions,):
            return rewards.reshape(1, *shape)
        if rewards.shape == by_next_state == (self.horizon, *shape) and matrices == 1 and self.n_states > 1:
            raise InputError(
                f"rewards has shape {rewards.shape}, which may be by step or by next state. For the first, give the "
                "transitions for each step too. For the second, pass rewards[None]."
            )
        if rewards.shape in (shape, by_next_state) and rewards.shape != (self.horizon, *shape):
            return rewards[None]
        if rewards.shape[1:] not in (shape, by_next_state):
            raise InputError(f"rewards has shape {rewards.shape}. Give {shape}: states by actions.")
        return rewards

    def _state_mask(self, terminal: Any) -> Bools:
        given, mask = np.asarray([] if terminal is None else terminal), np.zeros(self.n_states, bool)
        if given.dtype == bool and given.shape == mask.shape:
            return given.copy()
        if given.size:
            if given.dtype.kind not in "iu" or not -self.n_states <= given.min() <= given.max() < self.n_states:
                raise InputError(f"terminal must be {self.n_states} booleans, or indices of states below that number.")
            mask[given] = True
        return mask

    def _start(self, start: Any) -> Floats:
        if start is None:
            going = self.n_states - np.count_nonzero(self.terminal)
            return np.where(self.terminal, 0.0, 1 / going) if going else np.full(self.n_states, 1 / self.n_states)
        masses = numbers(start, "start")
        masses = (np.arange(self.n_states) == masses) * 1.0 if masses.ndim == 0 else masses
        if masses.shape != (self.n_states,) or not (masses.min() >= 0 and abs(masses.sum() - 1) <= SUM_TOLERANCE):
            raise InputError(f"start must be the index of a state, or {self.n_states} probabilities that sum to 1.")
        return masses / masses.sum()

    def __repr__(self) -> str:
        return (
            f"FiniteMDP({self.n_states} states, {self.n_actions} actions, gamma={self.gamma}, horizon={self.horizon})"
        )

    def name(self, pair: int, step: int | None = None) -> str:
        """Return the words for the pair `s * A + a` in a message."""
        state, action = divmod(pair, self.n_actions)
        labels = (f'"{each}"' if isinstance(each, str) else each for each in (self.states[state], self.actions[action]))
        return ("" if step is None else f"step {step}, ") + "state {}, action {}".format(*labels)

    @cached_property
    def absorbing(self) -> Bools:
        """The states that nothing leaves and where nothing is earned, whether marked terminal or not."""
        idle = [~stage.allowed | ((stage.rewards == 0) & (stage.staying() == 1)) for stage in self.stages]
        return np.all(idle, axis=(0, 2))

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


def _criterion(gamma: Any, horizon: Any) -> tuple[float, int | None]:
    if gamma is None and horizon is None:
        raise InputError("Give a discount (gamma), a horizon, or both.")
    discount = numbers(1.0 if gamma is None else gamma, "gamma")
    if discount.ndim or not 0 <= discount <= 1:
        raise InputError(f"gamma is {gamma}. Give a discount from 0 to 1.")
    if horizon is not None and whole_number(horizon, "horizon") > MAX_HORIZON:
        raise LimitError(f"The horizon is over {MAX_HORIZON:,}. Use a discount, not a horizon.")
    return float(discount), None if horizon is None else whole_number(horizon, "horizon")


def _labels(labels: Sequence[Any] | None, count: int, name: str) -> Sequence[Any]:
    if labels is not None and len(labels) != count:
        raise InputError(f"There are {len(labels)} labels for {count} {name}. Give one label each.")
    if isinstance(labels, np.ndarray):
        return list((labels if labels.dtype.kind in "biufO" else labels.astype(str)).tolist())
    return range(count) if labels is None else labels
