"""Gradient steps on the Bellman error, compiled by JAX. Logs and online learners share them.

With e = q(s, a) - r - gamma * v(s'), DQN (Mnih and others, 2015) descends e^2 / 2 with v held fixed. Bellman residual
minimisation (Baird, 1995) lets the gradient pass through v. Conservative Q-learning (Kumar and others, 2020) adds
log sum exp q(s, .) - q(s, a). Only this module imports JAX.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bellfit.base.arrays import Floats, Ints

Layers = list[tuple[Any, Any]]
"""Weights (inputs, outputs) and biases (outputs,)."""

_ADAM = optax.scale_by_adam()


class Batches(NamedTuple):
    """Transitions, (steps, batch, ...) each, in single precision."""

    inputs: Floats
    action: Ints
    weight: Floats  # 1 on average
    reward: Floats
    discount: Floats  # 0 after a termination
    next_inputs: Floats
    next_choices: Floats  # (..., actions) the policy's probabilities, or for a maximum 1 where an action is eligible


class Strengths(NamedTuple):
    """The settings that can change without compiling again."""

    rate: float
    conservative: float
    decay: float
    low: float  # No state's value lies outside these bounds.
    high: float


def values(layers: Layers, x: Any) -> Any:
    for weights, biases in layers[:-1]:
        x = jax.nn.relu(x @ weights + biases)
    return x @ _with_shared_value(layers[-1][0]) + _with_shared_value(layers[-1][1])


def _with_shared_value(last: Any) -> Any:
    """Add the first output to all the others, so that every action's rows teach what the actions have in common."""
    return last[..., 1:] + last[..., :1]


def loss(
    layers: Layers,
    target: Layers,
    batch: Batches,
    strengths: Strengths,
    *,
    greedy: bool,
    residual: bool,
    conservative: bool,
) -> Any:
    q = values(layers, batch.inputs)
    taken = (q * jax.nn.one_hot(batch.action, q.shape[1])).sum(axis=1)
    next_q = values(layers if residual else jax.lax.stop_gradient(target), batch.next_inputs)
    if greedy:
        next_value = jnp.where(batch.next_choices > 0, next_q, -jnp.inf).max(axis=1)
    else:
        next_value = (batch.next_choices * next_q).sum(axis=1)
    next_value = next_value.clip(strengths.low, strengths.high)
    error = jnp.mean(batch.weight * (taken - batch.reward - batch.discount * next_value) ** 2) / 2
    # A Gaussian prior weighs against the data in proportion to their noise, so it fades where the fit can be exact.
    prior = sum(len(weights) * jnp.sum(weights**2) for weights, _ in layers) / 2
    total = error + strengths.decay * jax.lax.stop_gradient(error) * prior
    return (
        total + strengths.conservative * jnp.mean(batch.weight * (jax.nn.logsumexp(q, axis=1) - taken))
        if conservative
        else total
    )


@partial(jax.jit, static_argnames=("greedy", "residual", "conservative"))
def _descend(
    layers: Layers, moments: Any, target: Layers, batches: Batches, strengths: Strengths, **variant: bool
) -> tuple[Layers, Any]:
    def step(state: tuple[Layers, Any], batch: Batches) -> tuple[tuple[Layers, Any], None]:
        layers, moments = state
        direction, moments = _ADAM.update(jax.grad(loss)(layers, target, batch, strengths, **variant), moments)
        return (jax.tree.map(lambda old, change: old - strengths.rate * change, layers, direction), moments), None

    return jax.lax.scan(step, (layers, moments), batches)[0]


class Trainer:
    """A network in training. Batches come from NumPy, so the size of the data never causes a new compilation."""

    def __init__(self, sizes: list[int], rng: np.random.Generator, *, greedy: bool, residual: bool) -> None:
        sizes = [*sizes[:-1], sizes[-1] + 1]
        layers = [
            (rng.normal(0, np.sqrt(1 / inputs), (inputs, outputs)), np.zeros(outputs))
            for inputs, outputs in pairwise(sizes)
        ]
        layers[-1][0][:] = 0
        self._layers = self._target = jax.device_put(jax.tree.map(np.float32, layers))
        self._moments = jax.jit(_ADAM.init)(self._layers)
        self._variant = {"greedy": greedy, "residual": residual}

    def train(self, batches: Batches, strengths: Strengths) -> None:
        """Start a step on each batch. This returns early, so the caller can draw the next batches meanwhile."""
        jax.block_until_ready(self._layers)
        self._layers, self._moments = _descend(
            self._layers,
            self._moments,
            self._target,
            batches,
            strengths,
            conservative=strengths.conservative > 0,
            **self._variant,
        )

    def back_up(self) -> None:
        """Take the next states' values from the network as it is now."""
        self._target = self._layers

    def layers(self) -> Layers:
        """Return a plain network in NumPy, with one output an action."""
        *hidden, (weights, biases) = jax.device_get(self._layers)
        return [*hidden, (_with_shared_value(weights), _with_shared_value(biases))]
