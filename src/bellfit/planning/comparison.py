"""Measuring a plan's loss against the expert's own play. This needs nothing of the features.

The expert plays an episode, and the plan follows it to the first state where it would act otherwise. The loss is the
difference of their returns from there, and zero if there is no such state. Under noise a return is estimated as the
value that theta gives the state plus the measured residuals after it, which has the same mean and less variance.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.planning.lookahead import Look, Lookahead
from bellfit.planning.oracle import CheckBudgetError, Oracle, Trajectory, follow
from bellfit.planning.setting import Setting
from bellfit.planning.task import State
from bellfit.planning.td import TD, measure_td
from bellfit.simulators.protocols import observation_key

MIN_EPISODES = 10
# Once the loss is shown to be small, further episodes look for rare states, until they have cost this much.
_SPARE_QUESTIONS = 1000
_SPARE_SAMPLES = 300_000
_LEVEL = 0.999
_PILOT_DRAWS = 32


@dataclass(frozen=True, eq=False)
class Comparison:
    """`loss_bound` is infinite where too few episodes were watched."""

    loss_bound: float
    counterexample: Look | None = None  # where theta misses the expert's Bellman equation most
    is_cut_short: bool = False  # by the budget of questions


class ExpertComparison:
    def __init__(self, setting: Setting, oracle: Oracle, policy: Lookahead) -> None:
        self._setting = setting
        self._oracle = oracle
        self._policy = policy
        self._is_exact = policy.draws == 1
        self._repeats = self._is_exact and len(setting.starts.distinct) == 1
        self._losses: dict[Hashable, float] = {}  # by start, where a start fixes the episode
        self._plain_losses: list[float] = []  # under noise, the differences of the returns as they fell
        self._worst: tuple[float, State, int] | None = None

    def run(self, length: int) -> Comparison:
        """Watch episodes until the loss is shown to be within epsilon, or seems not to be."""
        setting = self._setting
        meter = setting.simulator.meter
        last_sample = meter.samples + max(meter.samples, _SPARE_SAMPLES)
        episodes = 1 if self._repeats else max(setting.episodes, MIN_EPISODES)
        losses = []
        bound = math.inf
        for episode in range(1, episodes + 1):
            setting.progress("watching the expert", episode, episodes)
            try:
                losses.append(self._loss(setting.task.start(setting.simulator), length))
            except CheckBudgetError:
                return Comparison(bound, is_cut_short=True)
            bound = self._upper_bound(losses)
            seems_worse = (self._is_exact or episode >= MIN_EPISODES) and np.mean(losses) > setting.epsilon
            has_cost_enough = self._oracle.check_queries >= _SPARE_QUESTIONS or meter.samples >= last_sample
            if seems_worse or (bound <= setting.epsilon and has_cost_enough):
                break
        return Comparison(bound, None if bound <= setting.epsilon else self._counterexample())

    def _upper_bound(self, losses: list[float]) -> float:
        from scipy.special import stdtrit

        if self._repeats:
            return losses[0]
        if len(losses) < MIN_EPISODES:
            return math.inf
        reach = stdtrit(len(losses) - 1, _LEVEL) / math.sqrt(len(losses) - 1)
        bound = np.mean(losses) + reach * np.std(losses)
        # A huge theta can hide the whole loss in an outcome too rare to be drawn. The plain returns cannot.
        plain = self._plain_losses or [0.0]
        is_contradicted = np.mean(plain) - reach * np.std(plain) > max(bound, 0.0)
        return float(np.mean(plain) + reach * np.std(plain) if is_contradicted else bound)

    def _loss(self, start: State, length: int) -> float:
        shown = self._oracle.demonstrate(start, length)
        if not self._is_exact:
            self._plain_losses.append(0.0)
            return self._loss_along(shown, length)
        key = observation_key(start.observation)
        if key not in self._losses:
            self._losses[key] = self._loss_along(shown, length)
        return self._losses[key]

    def _loss_along(self, shown: Trajectory, length: int) -> float:
        simulator = self._setting.simulator
        task = self._setting.task
        choose = partial(self._policy.action, simulator)
        for state, answer in zip(shown.states, shown.actions, strict=True):
            simulator.restore(state.checkpoint)
            if (first := choose(state)) != answer:
                break
        else:
            return 0.0
        own = follow(simulator, task, lambda each: first if each is state else choose(each), state, length)
        step = state.step
        rest = Trajectory(shown.states[step:], shown.actions[step:], shown.rewards[step:], shown.end)
        if not self._is_exact:
            lead = rest.discounted_return(task.gamma) - own.discounted_return(task.gamma)
            self._plain_losses[-1] = task.gamma**step * lead
        residuals = self._residuals(rest)
        worst = int(np.abs(residuals).argmax())
        if self._worst is None or abs(residuals[worst]) > self._worst[0]:
            self._worst = abs(residuals[worst]), rest.states[worst], rest.actions[worst]
        return self._surplus(rest, residuals) - self._surplus(own, self._residuals(own))

    def _residuals(self, played: Trajectory) -> Floats:
        """Return each step's Bellman residual, discounted to the start of the episode."""
        gamma = self._setting.task.gamma
        discounts = gamma ** np.array([state.step for state in played.states])
        if self._is_exact:
            values = np.array([state.psi for state in (*played.states, played.end)]) @ self._policy.theta
            return discounts * (played.rewards + gamma * values[1:] - values[:-1])
        # These draws leave an episode's loss a standard error of about epsilon.
        precisions = 2 * discounts.sum() * discounts / self._setting.epsilon**2
        steps = zip(played.states, played.actions, precisions, strict=True)
        return discounts * [self._measured(*step).residual(self._policy.theta) for step in steps]

    def _measured(self, state: State, action: int, precision: float) -> TD:
        simulator = self._setting.simulator
        simulator.restore(state.checkpoint)
        pilot = measure_td(simulator, self._setting.task, state, action, _PILOT_DRAWS)
        draws = _PILOT_DRAWS + int(precision * pilot.variance(self._policy.theta))
        return measure_td(simulator, self._setting.task, state, action, draws)

    def _surplus(self, played: Trajectory, residuals: Floats) -> float:
        """Return what a trajectory earns beyond the value that theta gives its first state."""
        unearned = self._setting.task.gamma**played.end.step * played.end.psi @ self._policy.theta
        return float(residuals.sum() - unearned)

    def _counterexample(self) -> Look | None:
        """Return the worst of the expert's steps, if theta surely misses there by enough to matter."""
        if self._worst is None:
            return None
        setting = self._setting
        miss, state, action = self._worst
        tolerance = setting.epsilon / (4 * setting.task.effective_horizon)
        if miss <= tolerance:
            return None
        setting.simulator.restore(state.checkpoint)
        if self._is_exact:
            return self._policy(setting.simulator, state)
        look = self._policy.summary(state, [action], [self._measured(state, action, (10 / miss) ** 2)])
        return look if abs(look.residuals[0]) > 3 * look.seen_errors[0] + tolerance else None
