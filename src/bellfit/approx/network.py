"""A neural network as a function class. JAX trains it, and NumPy alone runs it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from bellfit.approx.protocol import BellmanProblem
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError, LimitError
from bellfit.base.extras import require
from bellfit.base.kernels import blocks
from bellfit.base.progress import Progress

if TYPE_CHECKING:
    from bellfit.approx.network_training import Layers, Trainer

STEPS_A_CALL = 20
"""Gradient steps in one compiled call, and so between two backups."""

_STEPS_A_HORIZON = 100  # That is five backups for each step that counts, which leaves e^-5 of the first error.
_PASSES = 5
_DEFAULT_STEPS = (4000, 100_000)
_FARTHEST = 10.0  # Inputs are clipped at this many standard deviations, so that one outlier cannot wreck a step.
_BLOCK = 4096  # rows
_MAX_WEIGHTS = 50_000_000
_MAX_BYTES = 8 << 30


def network_inputs(standardiser: Standardiser, states: Floats) -> Floats:
    """Return standardised coordinates. With none, the network reads a single 0."""
    return standardiser(states).clip(-_FARTHEST, _FARTHEST) if len(standardiser.column) else np.zeros((len(states), 1))


@dataclass(frozen=True, eq=False)
class NetworkFunction:
    """Layers with a ReLU between them."""

    standardiser: Standardiser
    weights: tuple[Floats, ...]  # (inputs, outputs) each
    biases: tuple[Floats, ...]

    @classmethod
    def of(cls, standardiser: Standardiser, layers: "Layers", centre: float, scale: float) -> "NetworkFunction":
        """Take a network whose outputs stand for (value - centre) / scale."""
        weights, biases = ([np.array(part, float) for part in parts] for parts in zip(*layers, strict=True))
        return cls(standardiser, (*weights[:-1], scale * weights[-1]), (*biases[:-1], centre + scale * biases[-1]))

    def __call__(self, states: Floats) -> Floats:
        if len(states) > _BLOCK:
            return np.concatenate([self(states[rows]) for rows in blocks(len(states), _BLOCK)])
        x = network_inputs(self.standardiser, states)
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = np.maximum(x @ weights + biases, 0)
        return x @ self.weights[-1] + self.biases[-1]


@dataclass(frozen=True, kw_only=True)
class Network:
    """A ReLU network with one output an action, trained by Adam on standardised, one-hot columns.

    Args:
        hidden: the width of each hidden layer.
        steps: gradient steps in all, of `batch` rows each. By default they grow with the horizon and the log.
        rate: Adam's first step size. It falls towards 0.
        gradient: "semi" holds the next state's value fixed, as DQN does. "residual" lets the gradient pass through
            it, which cannot diverge, but is biased where transitions are random.
        conservative: the weight of a penalty on the values of actions that the log seldom takes. FQE ignores it.
        decay: the strength of a prior that keeps the weights small. It counts for more in a small or noisy log.
    """

    hidden: Sequence[int] = (64, 64)
    steps: int | None = None
    batch: int = 128
    rate: float = 0.002
    gradient: Literal["semi", "residual"] = "semi"
    conservative: float = 0.0
    decay: float = 4.0

    def __post_init__(self) -> None:
        if not isinstance(self.hidden, Sequence) or isinstance(self.hidden, str) or len(self.hidden) > 100:
            raise InputError(f"hidden is {self.hidden!r:.80}. Give the widths of up to 100 layers, such as (64, 64).")
        for width in self.hidden:
            check_count("A width in hidden", width, maximum=16_384)
        if self.steps is not None:
            check_count("steps", self.steps, maximum=10**9)
        check_count("batch", self.batch, maximum=65_536)
        check_number("rate", self.rate, minimum=1e-9, maximum=1)
        check_number("conservative", self.conservative, minimum=0)
        check_number("decay", self.decay, minimum=0)
        if self.gradient not in ("semi", "residual"):
            raise InputError(f'gradient is {self.gradient!r}. Give "semi" or "residual".')

    def trainer(self, inputs: int, actions: int, rng: np.random.Generator, *, greedy: bool) -> "Trainer":
        sizes = [max(1, inputs), *map(int, self.hidden), actions]
        if (weights := int(np.dot(sizes[:-1], sizes[1:]))) > _MAX_WEIGHTS:
            raise LimitError(f"The network has {weights:,} weights, and the limit is {_MAX_WEIGHTS:,}. Narrow it.")
        require("neural", "bellfit.approx.network_training")
        from bellfit.approx.network_training import Trainer

        return Trainer(sizes, rng, greedy=greedy, residual=self.gradient == "residual")

    def bind(self, sample: Sample, rng: np.random.Generator) -> "NetworkFitter":
        return NetworkFitter(self, sample, rng)


def _transitions(sample: Sample) -> tuple[Ints, Ints, Floats]:
    """Return the cell of each row, its next state, which is -1 after a termination, and its weight."""
    links = sample.successors.tocoo()
    going_on = links.data * sample.count[links.row]
    ended = sample.count - np.bincount(links.row, going_on, len(sample.count))
    cell = np.concatenate([links.row, np.arange(len(ended))])
    following = np.concatenate([links.col, np.full(len(ended), -1)])
    mass = np.concatenate([going_on, ended]).round(9).clip(0)
    rows = np.ceil(mass).astype(int)
    link = np.repeat(np.arange(len(rows)), rows)
    return cell[link], following[link], mass[link] / rows[link]


class NetworkFitter:
    linear = False

    def __init__(self, settings: Network, sample: Sample, rng: np.random.Generator) -> None:
        self._settings, self._sample, self._rng = settings, sample, rng
        self._standardiser = Standardiser.of(sample.schema, sample.states)
        width = max(1, len(self._standardiser.column))
        if 4 * width * (len(sample.states) + 4 * STEPS_A_CALL * settings.batch) > _MAX_BYTES:
            raise LimitError(
                f"{len(sample.states):,} states of {width:,} inputs would take more than {_MAX_BYTES >> 30} GB. "
                "Use fewer rows, or ignore the columns with many categories."
            )
        self._inputs = np.empty((len(sample.states), width), np.float32)
        for rows in blocks(len(sample.states), _BLOCK):
            self._inputs[rows] = network_inputs(self._standardiser, sample.states[rows])

    def descend(self, problem: BellmanProblem, progress: Progress) -> int:
        settings, sample, backups = self._settings, self._sample, problem.backups
        if backups and settings.gradient == "residual":
            raise InputError("The residual gradient makes no backups to count. Leave out iterations, and set steps.")
        trainer = settings.trainer(self._inputs.shape[1], sample.actions, self._rng, greedy=problem.greedy)
        from bellfit.approx.network_training import Batches, Strengths

        cell, following, mass = _transitions(sample)
        state, action, reward = sample.state[cell], sample.action[cell].astype(np.int32), sample.reward[cell]
        discount: Floats = problem.gamma * (following >= 0)
        # The network learns the distance from the best constant, in units of about the spread of the returns.
        lasts = min(problem.logged_steps, backups or math.inf)
        centre = float(reward.mean() * lasts)
        surplus = reward - (1 - discount) * centre
        scale = math.sqrt(np.mean(surplus**2) * lasts) or 1.0
        # Rare rewards and endings are drawn more often and weigh less, so that they come as a signal and not as shocks.
        copies = 1 + (np.abs(surplus) / (2 * np.abs(surplus).mean() or 1)).astype(int)
        urn = np.repeat(np.arange(len(cell)), copies)
        weight = mass * copies.mean() / copies
        weight, surplus, discount, choices = (
            part.astype(np.float32) for part in (weight, surplus / scale, discount, problem.choices)
        )

        needed = max(_STEPS_A_HORIZON * problem.steps, _PASSES * len(cell) / settings.batch)
        calls = math.ceil((settings.steps or np.clip(needed, *_DEFAULT_STEPS)) / STEPS_A_CALL)
        between = math.ceil(calls / backups) if backups else 1
        calls = between * (backups or calls)
        for call in range(calls):
            progress("fitting", call, calls)
            rows = urn[self._rng.integers(len(urn), size=(STEPS_A_CALL, settings.batch))]
            inputs, next_inputs = (self._inputs.take(states[rows], axis=0) for states in (state, following))
            next_choices = choices.take(following[rows], axis=0)
            # Counted backups start from v = 0.
            low, high = (0.0, 0.0) if backups and call < between else problem.limits
            strengths = Strengths(
                rate=settings.rate * (1 - call / calls),
                conservative=float(settings.conservative) * problem.greedy,
                decay=settings.decay / len(cell) * min(1.0, 3 * call / calls),  # At once, it would stifle learning.
                low=(low - centre) / scale,
                high=(high - centre) / scale,
            )
            trainer.train(
                Batches(inputs, action[rows], weight[rows], surplus[rows], discount[rows], next_inputs, next_choices),
                strengths,
            )
            if (call + 1) % between == 0:
                trainer.back_up()
        self._function = NetworkFunction.of(self._standardiser, trainer.layers(), centre, scale)
        return calls // between

    def function(self) -> NetworkFunction:
        return self._function
