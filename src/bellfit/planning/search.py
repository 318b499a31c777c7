"""Guess and check: the loop that DELPHI and TensorPlan share. They differ only in how they mend a failed guess.

    guess the parameter that promises most at the start, among those that fit the evidence
    roll its policy out
    at a state with no consistent action, gather evidence there and guess again
    stop once the policy earns what the guess promises

The guess is optimistic, so it promises at least the value that is competed with.
"""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_positive
from bellfit.base.progress import Progress
from bellfit.planning.check import FEW_EPISODES, Checker, Starts, Verdict, draw_starts
from bellfit.planning.evaluation import measure_return
from bellfit.planning.lookahead import Look, Lookahead, NoisyLook
from bellfit.planning.plan import Plan, Status
from bellfit.planning.task import Task, check_timing
from bellfit.planning.versions import CONFIDENCE
from bellfit.simulators.access import with_resets
from bellfit.simulators.meter import BudgetError, Counted, Meter
from bellfit.simulators.protocols import Features

MAX_SAMPLES = 200_000_000
EPISODES = 300
_SEARCH_SHARE, _CHOICE_SHARE = 0.7, 0.85  # Of the budget of samples. The rest measures the return.
_SLACK_SHARE = 0.45  # Of epsilon: how much the noise of the rows may inflate the promise.
_MAX_FAILED_AUDITS = 6


class GiveUpError(Exception):
    """The search cannot end in a match."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True, eq=False)
class Setting:
    """The checked arguments of a search."""

    simulator: Counted
    task: Task
    starts: Starts
    bound: float
    epsilon: float
    episodes: int
    max_samples: int
    seed: int
    rng: np.random.Generator
    progress: Progress

    def is_negligible(self, allowance: float) -> bool:
        """Say whether features that miss by this much a step, as rounded ones do, still leave room for a match."""
        return 4 * allowance * self.task.effective_horizon <= self.epsilon / 4


def prepare(
    env: Any,
    features: Features,
    *,
    horizon: int | None,
    gamma: float,
    stationary: bool,
    bound: float,
    epsilon: float,
    episodes: int,
    meter: Meter,
    seed: int,
    progress: Progress,
) -> Setting:
    check_timing(horizon, gamma)
    bound, epsilon = check_positive("bound", bound), check_positive("epsilon", epsilon)
    episodes, max_samples = check_count("episodes", episodes), check_count("max_samples", meter.max_samples)
    seed = check_count("seed", seed, minimum=0)
    simulator_rng, rng = np.random.default_rng(seed).spawn(2)
    simulator = with_resets(env, simulator_rng, meter, horizon)
    task = Task.checked(features, simulator.start(), horizon, gamma, stationary)
    return Setting(
        simulator, task, draw_starts(simulator, task), bound, epsilon, episodes, max_samples, seed, rng, progress
    )


class Evidence:
    """What a planner has learned. The defaults suit one that is exact and has nothing to add."""

    method: str
    deterministic: bool
    bound: float
    allowance = 0.0  # how far the features are taken to miss
    misfit = 0.0
    nodes = 0
    repeats = 1  # the fewest episodes of a check

    def guess(self) -> Floats:
        """Return the most optimistic parameter that fits."""
        raise NotImplementedError

    def mend(self, failure: Look) -> None:
        """Gather evidence against the guess that failed. The simulator is in the failing state."""
        raise NotImplementedError

    def sharpen(self, error: float, visited: Sequence[NoisyLook]) -> bool:
        """Bring the standard error of the promise nearer to `error`. Return False once it is there."""
        return False

    def is_pinned(self) -> bool:
        """Say whether one parameter is left."""
        return False

    def best_fit(self) -> list[Floats]:
        """Return parameters to try when optimism has come to nothing."""
        return []

    def against_features(self) -> str | None:
        """Return the evidence that the features cannot represent the value, if there is any."""
        return None


class Search:
    def __init__(self, setting: Setting, evidence: Evidence) -> None:
        self._setting, self._evidence, self._meter = setting, evidence, setting.simulator.meter
        self._checker = Checker(
            setting.simulator,
            setting.task,
            setting.starts,
            setting.epsilon,
            evidence.deterministic,
            setting.episodes,
            setting.rng,
            lambda stage, done, total: setting.progress(f"{self._stage()}: {stage}", done, total),
        )
        self._guesses: dict[int, Floats] = {}
        self._theta: Floats = np.zeros(setting.task.dimension)
        self._iterations = 0

    def run(self, *, try_greedy: bool = False) -> Plan:
        setting, evidence, meter = self._setting, self._evidence, self._meter
        status: Status = "matched"
        reasons, shortfall = [], None
        meter.max_samples = int(_SEARCH_SHARE * setting.max_samples)
        try:
            shortfall = self._guess_and_check()
        except BudgetError as error:
            status, reasons = "out of budget", [str(error)]
        except GiveUpError as error:
            status, reasons = error.status, [str(error)]
        if (against := evidence.against_features()) is not None:
            status, reasons = "unrealizable", [against, *reasons]
        promise, length = setting.starts.promise(self._theta), self._checker.length(self._theta)
        repeats = evidence.deterministic and len(setting.starts.distinct) == 1
        policy = self._checker.policy(self._theta)
        meter.max_samples = int(_CHOICE_SHARE * setting.max_samples)
        if status != "matched":
            policy = self._best(self._candidates(policy, length), length, repeats)
        elif try_greedy:
            policy = self._best([policy, dataclasses.replace(policy, greedy=True)], length, repeats)
        meter.max_samples = setting.max_samples
        episodes, seed = 100 if evidence.deterministic else 50, int(setting.rng.integers(2**63))
        value = measure_return(
            setting.simulator, policy, episodes, length, seed, repeats=repeats, progress=setting.progress
        )
        return Plan(
            method=evidence.method,
            status=status,
            reasons=tuple(reasons),
            value=value,
            upper_bound=None if status == "unrealizable" or not self._iterations else promise,
            loss_bound=shortfall if status == "matched" and not policy.greedy else None,
            misfit=evidence.misfit,
            bound=evidence.bound,
            expert_queries=meter.expert_queries,
            samples=meter.samples,
            resets=meter.resets,
            iterations=self._iterations,
            nodes=evidence.nodes,
            episode_length=length,
            seed=setting.seed,
            guesses=np.array(list(self._guesses.values())).reshape(-1, setting.task.dimension),
            queries_before_guess=np.array(list(self._guesses), dtype=np.int64),
            policy=policy,
        )

    def _stage(self) -> str:
        return f"guess {self._iterations}, {self._meter.expert_queries} queries, {self._meter.samples:,} samples"

    def _guess(self) -> Floats:
        self._theta = self._guesses[self._meter.expert_queries] = self._evidence.guess()
        self._checker.allowance = 4 * self._evidence.allowance
        self._setting.progress(self._stage(), 0, 1)
        return self._theta

    def _guess_and_check(self) -> float:
        """Return a bound on the shortfall of the first guess that passes."""
        setting, evidence, checker = self._setting, self._evidence, self._checker
        screened, failed_audits = False, 0
        while True:
            theta = self._guess()
            self._iterations += 1
            is_flagged = evidence.against_features() is not None
            briefly = evidence.is_pinned() or is_flagged
            if evidence.deterministic:
                verdict = checker.exact(theta, briefly, evidence.repeats)
            elif not screened and (failure := checker.screen(theta, briefly)) is not None:
                verdict = Verdict(failure)
            elif is_flagged:
                verdict = Verdict()  # The promise bounds nothing now, so there is no point in auditing it.
            else:
                error = _SLACK_SHARE * setting.epsilon / CONFIDENCE * 0.7**failed_audits
                while evidence.sharpen(error, checker.visited):
                    theta = self._guess()
                verdict = checker.audit(theta)
            screened = verdict.failure is None
            if verdict.failure is not None:
                setting.simulator.restore(verdict.failure.state.checkpoint)
                evidence.mend(verdict.failure)
            elif verdict.shortfall <= setting.epsilon or evidence.against_features() is not None:
                return verdict.shortfall
            elif evidence.deterministic or (failed_audits := failed_audits + 1) > _MAX_FAILED_AUDITS:
                raise GiveUpError(
                    "stalled",
                    f"Every state is consistent, yet episodes earn up to {verdict.shortfall:.3g} less than promised. "
                    "They are cut short with value still to earn: the environment truncates them, or standing still "
                    "is free. Match the horizon to the environment, let the features depend on the step, or discount.",
                )

    def _candidates(self, policy: Lookahead, length: int) -> list[Lookahead]:
        """Return the last guess, the best fit and some earlier guesses, each consistent and greedy."""
        if not self._evidence.deterministic:
            # Keep the look ahead cheap enough for some episodes to fit in what is left.
            left = (1 - _CHOICE_SHARE) * self._setting.max_samples
            most = max(2, min(4096, int(left / (FEW_EPISODES * length * len(self._setting.simulator.actions)))))
            policy = dataclasses.replace(policy, draws=min(policy.draws, most), max_draws=most)
        earlier = list(self._guesses.values())[-2:0:-1]
        thetas = [*self._evidence.best_fit(), policy.theta, *earlier[:: len(earlier) // 3 + 1]]
        return [dataclasses.replace(policy, theta=each, greedy=greedy) for each in thetas for greedy in (True, False)]

    def _best(self, candidates: list[Lookahead], length: int, repeats: bool) -> Lookahead:
        """Choose by measured return, in two rounds. These episodes do not also score the winner."""
        seed = int(self._setting.rng.integers(2**63))
        with suppress(BudgetError):
            for episodes, kept in ((4, 3), (20, 1)):
                scores = list[float]()
                for each in candidates:
                    self._setting.progress("choosing a policy", len(scores), len(candidates))
                    rough = dataclasses.replace(each, max_draws=each.draws)
                    value = measure_return(self._setting.simulator, rough, episodes, length, seed, repeats=repeats)
                    # A mean over fewer episodes, where the budget ran out, cannot be compared.
                    scores.append(value.estimate if repeats or value.episodes == episodes else -np.inf)
                candidates = [candidates[index] for index in np.argsort(np.negative(scores), kind="stable")[:kept]]
        return candidates[0]
