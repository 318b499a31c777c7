"""DELPHI: match an expert whose value is linear in known features, with about d questions.

Algorithm 1 of Amortila's thesis proposal. The expert is asked only at a state where the optimistic parameter has no
consistent action. The answer's row is then independent of the earlier ones, so exact rows need at most d questions.

The theorem's sample sizes are replaced by sizes that follow the measured noise, and its slabs by a likelihood region.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_positive
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress, silent
from bellfit.planning.lookahead import ExactLook, Look, NoisyLook, RandomnessError
from bellfit.planning.oracle import Oracle
from bellfit.planning.plan import Plan
from bellfit.planning.rows import (
    FIRST_DRAWS,
    Row,
    draw_more,
    draws_to_explain,
    new_row,
    noisy_versions,
    worth_a_new_row,
)
from bellfit.planning.search import Evidence, GiveUpError, Search
from bellfit.planning.setting import EPISODES, MAX_SAMPLES, Setting, prepare
from bellfit.planning.versions import ROUNDING, ExactVersions, NoisyVersions
from bellfit.simulators.meter import Meter
from bellfit.simulators.protocols import Expert, Features

QUERY_PRICE = 1_000_000
_HOPELESS_MISFIT = 10  # times epsilon, over an episode. Below it, a looser fit often still finds the expert's policy.


def delphi(
    env: Any,
    features: Features,
    expert: Expert,
    horizon: int | None = None,
    bound: float = 100.0,
    epsilon: float = 0.1,
    deterministic: bool = False,
    seed: int = 0,
    *,
    gamma: float = 1.0,
    stationary: bool = False,
    try_greedy: bool = False,
    episodes: int = EPISODES,
    query_price: float = QUERY_PRICE,
    max_queries: int | None = None,
    max_check_queries: int | None = None,
    max_samples: int = MAX_SAMPLES,
    fallback: bool = True,
    progress: Progress = silent,
) -> Plan:
    """Find a policy that loses at most `epsilon` against an expert.

    Args:
        env: a Gymnasium environment with discrete actions, a `FiniteMDP`, or a simulator with resets.
        features: `features(observation, step)` returns a vector. The expert's value must be linear in it.
        expert: `expert(observation, step)` returns an action. It need not be optimal.
        horizon: the steps of an episode. Without it, give `gamma` below 1.
        bound: at least the norm of the expert's parameter. It is doubled when the answers prove it too small.
        deterministic: each action has one outcome, so one draw is enough. The start may still be random.
        stationary: the expert and the features ignore the step, and the horizon only cuts episodes short.
        try_greedy: also measure the greedy policy, which can beat a suboptimal expert, and keep the better.
        episodes: how many must pass the check while the answers leave the parameter open.
        query_price: how many samples one question is worth, where either would remove a doubt.
        max_queries, max_samples: budgets. When one is spent, the best policy so far comes back.
        max_check_queries: a budget for watching the expert play, which otherwise shares `max_queries`.
        fallback: where the features fail, solve a sampled model or imitate the expert.
    """
    if not callable(expert):
        raise InputError("expert must be a function of (observation, step) that returns an action.")
    query_budget = None if max_queries is None else check_count("max_queries", max_queries, minimum=0)
    if max_check_queries is not None:
        check_count("max_check_queries", max_check_queries, minimum=0)
    price = check_positive("query_price", query_price)
    setting = prepare(
        env,
        features,
        horizon=horizon,
        gamma=gamma,
        stationary=stationary,
        bound=bound,
        epsilon=epsilon,
        episodes=episodes,
        meter=Meter(max_samples=max_samples, max_expert_queries=query_budget),
        seed=seed,
        progress=progress,
    )
    oracle = Oracle(expert, setting.simulator, setting.task, max_check_queries)
    answers = Answers(setting, oracle, bool(deterministic), price)
    return Search(setting, answers, oracle).run(try_greedy=try_greedy, fallback=fallback)


class Answers(Evidence):
    """The rows of the expert's answers. They are exact equations until noise or a contradiction loosens them."""

    method = "delphi"

    def __init__(self, setting: Setting, oracle: Oracle, deterministic: bool, price: float) -> None:
        self.deterministic, self.bound = deterministic, setting.bound
        self._setting, self._price, self._meter = setting, price, setting.simulator.meter
        self._oracle = oracle
        self._rows: list[Row] = []
        self._exact = ExactVersions(setting.task.dimension) if deterministic else None
        self._noisy: NoisyVersions | None = None
        self._contradicted_after = 0

    def guess(self) -> Floats:
        start = self._setting.starts.mean
        if self._exact is None:
            self._noisy = self._fitted()
            return self._noisy.optimistic(start)
        self.bound = self._setting.bound
        while self._exact.point @ self._exact.point > self.bound**2 * (1 + 1e-9):
            self.bound *= 2
        return self._exact.optimistic(start, self.bound)

    def _fitted(self) -> NoisyVersions:
        """Return the region, with a ball and an allowance that are just wide enough for it not to be empty."""
        while True:
            versions = noisy_versions(self._setting, self._rows, self.bound, self.allowance)
            if versions.min_misfit_without_ball > versions.misfit_limit:
                self._allow_for(versions.proven_miss(), float(versions.errors.min()))
            elif versions.min_misfit > versions.misfit_limit:
                self.bound *= 2
            else:
                return versions

    def _allow_for(self, miss: float, least: float) -> None:
        self._contradicted_after = self._contradicted_after or self._meter.expert_queries
        self.misfit = max(self.misfit, miss)
        self.allowance = 2 * max(self.allowance, miss) or least
        self.bound = self._setting.bound  # It may have grown only to fit what cannot be fitted.

    def mend(self, failure: Look) -> None:
        dimension = self._setting.task.dimension
        if self.misfit * self._setting.task.effective_horizon > _HOPELESS_MISFIT * self._setting.epsilon:
            raise GiveUpError("unrealizable", "")
        if isinstance(failure, NoisyLook) and self._noisy is not None:
            draws = draws_to_explain(self._noisy, failure)
            if draws is not None and (draws.sum() <= self._question_price() or self._oracle.has_taught(failure.state)):
                draw_more(self._setting, self._rows, draws)
                return
        if self.allowance and self._oracle.has_taught(failure.state):
            self._allow_for(0.0, 0.0)
        elif self.against_features() is not None and len(self._rows) >= max(2 * dimension, dimension + 10):
            raise GiveUpError("unrealizable", "")
        else:
            self._ask(failure)

    def _question_price(self) -> float:
        """Return how many draws to spend rather than ask. The last question under 2d is kept for a real need."""
        if not self.has_seen_noise():  # No draw has differed from another, so more of them would hardly help.
            return 0.0
        if self._meter.expert_queries + 1 >= 2 * self._setting.task.dimension:
            return np.inf
        return max(self._price, sum(row.measured.count for row in self._rows))

    def _ask(self, look: Look, draws: int = FIRST_DRAWS) -> None:
        state = look.state
        self._setting.simulator.restore(state.checkpoint)
        action = self._oracle.ask(state)
        row = new_row(self._setting, state, action, 1 if self.deterministic else draws)
        self._rows.append(row)
        if isinstance(look, ExactLook):
            if not np.allclose(row.measured.mean, look.rows(self._setting.task.gamma)[look.actions.index(action)]):
                raise RandomnessError(state, action)
            if self._exact is not None and not self._exact.add(row.measured.mean):
                self._loosen()

    def _loosen(self) -> None:
        """Give up exact equations, which contradict each other."""
        self._exact = None
        means = np.array([row.measured.mean for row in self._rows])
        misses = means[:, 0] - means[:, 1:] @ np.linalg.lstsq(means[:, 1:], means[:, 0], rcond=1e-6)[0]
        # The misses are a mix of rows in which theta cancels, so no theta does better than this on all of them.
        miss = float(misses @ misses / np.abs(misses).sum()) if misses.any() else 0.0
        self._allow_for(miss, 1e-9 * float(np.abs(means).max()))

    def sharpen(self, error: float, visited: Sequence[NoisyLook]) -> bool:
        versions, start = self._noisy, self._setting.starts.mean
        assert versions is not None
        if versions.sampling_error(start) <= error:
            return False
        draws = versions.draws_for(start, 0.9 * error)
        unknown = [look for look in visited if not self._oracle.has_taught(look.state)]
        look = worth_a_new_row(versions, start, unknown, draws, self._question_price())
        if look is None or self._meter.expert_queries == self._meter.max_expert_queries:
            draw_more(self._setting, self._rows, draws)
        else:
            self._ask(look, int(np.median(versions.counts)))
        return True

    def has_seen_noise(self) -> bool:
        rows = [row.measured for row in self._rows]
        return not rows or any(max(row.deviations) > ROUNDING * np.abs(row.mean).max() for row in rows)

    def is_pinned(self) -> bool:
        versions = self._exact or self._noisy
        return versions is not None and versions.rank == self._setting.task.dimension

    def best_fit(self) -> list[Floats]:
        if self._exact is not None:
            return [self._exact.point]
        return [] if self._noisy is None else [self._noisy.centre]

    def against_features(self) -> str | None:
        if self._setting.is_negligible(self.allowance):
            return None
        return (
            "The features cannot represent the expert's value. The first "
            f"{self._contradicted_after} answers contradict each other: at one of the states asked about, every "
            f"parameter misses the expert's Bellman equation by at least {self.misfit:.3g}. The plan is the best "
            "policy that was found, and has no guarantee. Better features would give it one."
        )
