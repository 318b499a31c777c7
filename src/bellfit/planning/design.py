"""Least-squares policy iteration on a G-optimal design (Lattimore, Szepesvari and Weisz, 2020).

It needs a generative model, and that the q of every policy be linear.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.approx.design import Design, g_optimal_design
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError, LimitError
from bellfit.base.progress import Progress, silent
from bellfit.planning.action_values import ActionFeatures
from bellfit.planning.evaluation import MeasuredReturn, mean_return
from bellfit.planning.task import check_timing, steps_until_negligible
from bellfit.simulators.access import is_model, with_resets
from bellfit.simulators.meter import Counted, Meter
from bellfit.simulators.protocols import Features

MAX_DESIGN_NUMBERS = 200_000_000
_CUT_SHARE = 1e-3  # Without a horizon, rollouts stop once the discount is this small.


@dataclass(frozen=True, eq=False)
class GreedyPolicy:
    """Takes the action with the largest `features(observation, step) @ theta`."""

    features: ActionFeatures
    theta: Floats

    def act(self, observation: Any, step: int, available: Sequence[int] | None = None) -> int:
        best = int((self.features(observation, step, available) @ self.theta).argmax())
        return (self.features.actions if available is None else available)[best]


@dataclass(frozen=True, eq=False)
class DesignPlan(GreedyPolicy):
    design: Design
    value: MeasuredReturn
    iterations: int
    samples: int  # spent on learning; those that measured `value` are apart


def design_policy_iteration(
    env: Any,
    features: Features,
    states: Sequence[tuple[Any, int]],
    *,
    horizon: int | None = None,
    gamma: float = 1.0,
    rollouts: int = 100,
    iterations: int | None = None,
    seed: int = 0,
    max_samples: int | None = None,
    progress: Progress = silent,
) -> DesignPlan:
    """Alternate rollouts from the design's points, weighted least squares, and the greedy step.

    Args:
        env: a `FiniteMDP`, or a simulator that has `place`.
        features: `features(observation, step)` returns one row for each action.
        states: pairs of an observation and a step. Their features must span those of every state.
        rollouts: from each point of the design, in each iteration.
        iterations: by default the horizon or 1 / (1 - gamma), since one may mend only one step. It stops once the
            greedy actions at `states` repeat.
    """
    check_timing(horizon, gamma)
    rollouts, rng = check_count("rollouts", rollouts), np.random.default_rng(check_count("seed", seed, minimum=0))
    if not hasattr(env, "place") and not is_model(env):
        raise InputError("This needs a generative model: a FiniteMDP, or a simulator with place(observation, step).")
    if not len(states):
        raise InputError("states is empty. List pairs of an observation and a step.")
    simulator = with_resets(env, rng, Meter(max_samples=max_samples))
    phi = ActionFeatures.checked(features, simulator.actions, *states[0])
    if len(states) * len(phi.actions) * phi.dimension > MAX_DESIGN_NUMBERS:
        raise LimitError(f"The features of all states and actions are over {MAX_DESIGN_NUMBERS:,} numbers. List fewer.")
    available, blocks = [], []
    for observation, step in states:
        simulator.place(observation, step)
        available.append(simulator.available())
        blocks.append(phi(observation, step, available[-1]))
    points, firsts = np.concatenate(blocks), np.cumsum([0, *map(len, blocks)])
    design = g_optimal_design(points)
    owners, roots = np.searchsorted(firsts, design.support, side="right") - 1, np.sqrt(design.weights)
    length = horizon or steps_until_negligible(gamma, _CUT_SHARE)
    most = (horizon or round(1 / (1 - gamma))) if iterations is None else check_count("iterations", iterations)

    policy, choices = GreedyPolicy(phi, np.zeros(phi.dimension)), [0] * len(states)
    for done in range(1, most + 1):
        returns = np.zeros((len(owners), rollouts))
        for point, (index, owner) in enumerate(zip(design.support, owners, strict=True)):
            (observation, step), action = states[owner], available[owner][index - firsts[owner]]
            for rollout in range(rollouts):
                simulator.place(observation, step)
                returns[point, rollout] = _rollout(simulator, policy, action, step, horizon or step + length, gamma)[0]
        theta = np.linalg.lstsq(points[design.support] * roots[:, None], returns.mean(axis=1) * roots)[0]
        policy, earlier = GreedyPolicy(phi, theta), choices
        choices = [int((block @ theta).argmax()) for block in blocks]
        progress("policy iteration", done, most)
        if choices == earlier and iterations is None:
            break

    samples, simulator.meter.max_samples = simulator.meter.samples, None
    played = [
        _rollout(simulator, policy, policy.act(simulator.start(), 0, simulator.available()), 0, length, gamma)
        for _ in range(200)
    ]
    largest = max(reward for _, reward in played)
    cut_off = 0.0 if horizon else largest * gamma**length / (1 - gamma)
    value = mean_return([total for total, _ in played], largest, cut_off)
    return DesignPlan(phi, policy.theta, design, value, done, samples)


def _rollout(
    simulator: Counted, policy: GreedyPolicy, action: int, first: int, last: int, gamma: float
) -> tuple[float, float]:
    """Take an action, then follow the policy. Return the discounted return and the size of the largest reward."""
    total = largest = 0.0
    for step in range(first, last):
        observation, reward, terminated, truncated = simulator.step(action)
        total, largest = total + gamma ** (step - first) * reward, max(largest, abs(reward))
        if terminated or truncated or step + 1 == last:
            break
        action = policy.act(observation, step + 1, simulator.available())
    return total, largest
