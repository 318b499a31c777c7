"""TensorPlan for a linear q* under deterministic transitions, by reduction to a linear v*.

The new state is a pair (s, a) with features phi(s, a). Its action a' plays a and leads to (s', a'). A random s' would
break this, since a' is chosen before s' is seen. Rewards may be random.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.planning.action_values import ActionFeatures
from bellfit.planning.evaluation import MeasuredReturn, mean_return
from bellfit.planning.plan import Plan, Status
from bellfit.planning.tensorplan import tensorplan
from bellfit.simulators.access import with_resets
from bellfit.simulators.meter import Counted
from bellfit.simulators.protocols import Features, Outcome, Resettable, Samples, observation_key

_EPISODES = 200


@dataclass(frozen=True, eq=False)
class ActionSequence:
    """With one start and deterministic transitions, a policy is a list of actions."""

    actions: tuple[int, ...]
    status: Status
    reasons: tuple[str, ...]
    value: MeasuredReturn
    theta: Floats
    iterations: int  # over all first actions, as are the next two
    nodes: int
    samples: int

    def act(self, env: Any, observation: Any, step: int) -> int:
        if step not in range(len(self.actions)):
            raise InputError(f"The episode has steps 0 to {len(self.actions) - 1}, not {step}.")
        return self.actions[step]


def _not_deterministic(what: str) -> InputError:
    return InputError(
        f"{what}, and the reduction from q* needs one start and deterministic transitions. "
        "Use tensorplan with features of the state, or design_policy_iteration."
    )


class _Pairs(Resettable):
    """The process over pairs of a state and the action that is about to be played."""

    def __init__(self, simulator: Resettable, first_action: int) -> None:
        self.actions = simulator.actions
        self._simulator, self._first_action, self._pending = simulator, first_action, first_action

    def reseed(self, rng: np.random.Generator) -> None:
        self._simulator.reseed(rng)

    def start(self) -> Any:
        self._pending = self._first_action
        return self._simulator.start(), self._pending

    def step(self, action: int) -> Outcome:
        outcome, self._pending = self._simulator.step(self._pending), action
        return outcome._replace(observation=(outcome.observation, action))

    def sample(self, action: int, count: int) -> Samples:
        samples = self._simulator.sample(self._pending, count)
        if len(samples.counts) > 1:
            raise _not_deterministic("One action led to two different states")
        return samples._replace(observations=[(samples.observations[0], action)])

    def checkpoint(self) -> Any:
        return self._simulator.checkpoint(), self._pending

    def restore(self, checkpoint: Any) -> None:
        self._simulator.restore(checkpoint[0])
        self._pending = checkpoint[1]


def tensorplan_q(
    env: Any,
    features: Features,
    horizon: int,
    bound: float = 100.0,
    epsilon: float = 0.1,
    seed: int = 0,
    *,
    max_nodes: int | None = None,
) -> ActionSequence:
    """Plan from one start, when q* is linear. `features(observation, step)` returns one row for each action.

    It runs `tensorplan` once for each first action, and keeps the best.
    """
    simulator = with_resets(env, np.random.default_rng(check_count("seed", seed, minimum=0)), horizon=horizon)
    if len({observation_key(simulator.start()) for _ in range(_EPISODES)}) > 1:
        raise _not_deterministic("The start is random")
    phi = ActionFeatures.checked(features, simulator.actions, simulator.start())

    def pair_features(pair: Any, step: int) -> Floats:
        return phi(pair[0], step)[pair[1] - simulator.actions[0]]

    runs = []
    for first in simulator.actions:
        pairs = _Pairs(simulator, first)
        runs.append((tensorplan(pairs, pair_features, horizon, bound, epsilon, seed, max_nodes=max_nodes), pairs))
    # A match earns its promise to within epsilon, which is sharper than a noisy return.
    best, pairs = max(runs, key=lambda run: _earned(run[0]))
    unmatched = [plan for plan, _ in runs if plan.status != "matched"]
    actions = _unrolled(best, pairs, horizon)
    return ActionSequence(
        actions,
        unmatched[0].status if unmatched else "matched",
        unmatched[0].reasons if unmatched else (),
        _measured(simulator, actions),
        best.theta,
        sum(plan.iterations for plan, _ in runs),
        sum(plan.nodes for plan, _ in runs),
        simulator.meter.samples,
    )


def _earned(plan: Plan) -> float:
    return plan.value.estimate if plan.loss_bound is None or plan.upper_bound is None else plan.upper_bound


def _unrolled(plan: Plan, pairs: _Pairs, horizon: int) -> tuple[int, ...]:
    pair, actions = pairs.start(), []
    for step in range(horizon):
        actions.append(pair[1])
        pair, _, terminated, truncated = pairs.step(plan.act(pairs, pair, step))
        if terminated or truncated:
            break
    return tuple(actions)


def _measured(simulator: Counted, actions: tuple[int, ...]) -> MeasuredReturn:
    rewards = np.zeros((_EPISODES, len(actions)))
    path: dict[int, Hashable] = {}
    for episode in rewards:
        simulator.start()
        for step, action in enumerate(actions):
            observation, episode[step], terminated, _ = simulator.step(action)
            reached = observation_key(observation), terminated
            if path.setdefault(step, reached) != reached:
                raise _not_deterministic("One action led to two different states")
    return mean_return(rewards.sum(axis=1).tolist(), float(np.ptp(rewards, axis=0).max()))
