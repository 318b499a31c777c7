"""Guess and check: the loop that DELPHI and TensorPlan share. They differ only in how they mend a failed guess.

    guess the parameter that promises most at the start, among those that fit the evidence
    roll its policy out
    at a state with no consistent action, gather evidence there and guess again
    stop once the policy earns what the guess promises, and no less than the expert is seen to earn

With the right features an optimistic guess promises at least the value that is competed with. With wrong ones it may
promise nothing and keep its promise, which only the expert's play or a better policy can expose.
"""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.planning.check import FEW_EPISODES, Checker, Verdict
from bellfit.planning.comparison import ExpertComparison
from bellfit.planning.evaluation import MeasuredReturn, mean_return, measure_return
from bellfit.planning.fallback import Fallback
from bellfit.planning.lookahead import Look, Lookahead, NoisyLook
from bellfit.planning.oracle import Oracle
from bellfit.planning.plan import Plan, Status
from bellfit.planning.probes import take_probes
from bellfit.planning.setting import Setting
from bellfit.planning.task import State, steps_until_negligible
from bellfit.planning.versions import CONFIDENCE
from bellfit.simulators.meter import BudgetError

_SEARCH_SHARE, _CHOICE_SHARE = 0.7, 0.85  # Of the budget of samples. The rest measures the return.
_SLACK_SHARE = 0.45  # Of epsilon: how much the noise of the rows may inflate the promise.
_MAX_FAILED_AUDITS = 6
_RIVAL_SAMPLES = 100_000  # for a model that might refute a promise which no expert has confirmed
_EPISODE_SAMPLES = 20_000  # for the look ahead of a policy that has no guarantee
_MAX_DRAWS = 256
_NEGLIGIBLE_DISCOUNT = 1e-3
_STALLED = (
    "They are cut short with value still to earn: the environment truncates them, or standing still is free. Match "
    "the horizon to the environment, let the features depend on the step, or discount."
)


class GiveUpError(Exception):
    """The search cannot end in a match."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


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

    def has_seen_noise(self) -> bool:
        """Say whether some action may have more than one outcome."""
        return True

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
    def __init__(self, setting: Setting, evidence: Evidence, oracle: Oracle | None = None) -> None:
        self._setting = setting
        self._evidence = evidence
        self._oracle = oracle
        self._meter = setting.simulator.meter
        self._repeats = evidence.deterministic and len(setting.starts.distinct) == 1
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

    def run(self, *, try_greedy: bool = False, fallback: bool = True) -> Plan:
        setting = self._setting
        self._meter.max_samples = int(_SEARCH_SHARE * setting.max_samples)
        status, reasons, loss_bound = self._search()
        self._meter.max_samples = int(_CHOICE_SHARE * setting.max_samples)
        policy = self._checker.policy(self._theta)
        if status not in ("matched", "unverified"):
            policy = self._best(self._candidates(policy), fallback)
        elif fallback and (self._oracle is None or status == "unverified") and (refuted := self._refute(policy)):
            status = "unrealizable"
            policy, reason = refuted
            reasons = [reason]
        elif try_greedy:
            policy = self._best([policy, dataclasses.replace(policy, greedy=True)], fallback=False)
        self._meter.max_samples = setting.max_samples
        return self._plan(policy, status, reasons, loss_bound if status == "matched" and not policy.greedy else None)

    def _search(self) -> tuple[Status, list[str], float | None]:
        status: Status = "matched"
        reasons = []
        loss_bound = None
        try:
            loss_bound = self._guess_and_check()
        except (BudgetError, GiveUpError) as error:
            status = error.status if isinstance(error, GiveUpError) else "out of budget"
            reasons = [str(error)] if str(error) else []
        if (against := self._evidence.against_features()) is not None:
            return "unrealizable", [against, *reasons], None
        # Episodes that are sampled or cut short may miss something, so they support no finer claim than was asked for.
        is_exact = self._repeats and self._setting.task.horizon is not None
        return status, reasons, loss_bound if is_exact else self._setting.epsilon

    def _plan(self, policy: Lookahead, status: Status, reasons: list[str], loss_bound: float | None) -> Plan:
        setting = self._setting
        oracle = self._oracle
        seen: list[State] = [] if oracle is None else [state for state, _ in oracle.taught.values()]
        value = self._measure(policy, seen)
        has_bound = status != "unrealizable" and self._iterations > 0
        return Plan(
            method=self._evidence.method,
            status=status,
            reasons=tuple(reasons),
            value=value,
            upper_bound=setting.starts.promise(self._theta) if has_bound else None,
            loss_bound=loss_bound,
            misfit=self._evidence.misfit,
            bound=self._evidence.bound,
            expert_queries=self._meter.expert_queries,
            samples=self._meter.samples,
            resets=self._meter.resets,
            iterations=self._iterations,
            nodes=self._evidence.nodes,
            episode_length=self._length(),
            seed=setting.seed,
            guesses=np.array(list(self._guesses.values())).reshape(-1, setting.task.dimension),
            queries_before_guess=np.array(list(self._guesses), dtype=np.int64),
            policy=policy,
            expert_return=self._expert_return(),
            check_queries=0 if oracle is None else oracle.check_queries,
            probes=take_probes(seen),
        )

    def _length(self) -> int:
        """Return the steps of a measured episode. Theta may be wrong about how little is left after fewer."""
        task = self._setting.task
        return task.horizon or max(
            self._checker.length(self._theta), steps_until_negligible(task.gamma, _NEGLIGIBLE_DISCOUNT)
        )

    def _measure(self, policy: Lookahead, seen: list[State]) -> MeasuredReturn:
        """Play fresh episodes, and add their first states to `seen`."""
        setting = self._setting
        length = self._length()
        room = len(seen) + min(4 * length, 2000)
        return measure_return(
            setting.simulator,
            policy,
            100 if self._evidence.deterministic else 50,
            length,
            int(setting.rng.integers(2**63)),
            repeats=self._repeats,
            progress=setting.progress,
            watch=lambda look: seen.append(look.state) if len(seen) < room else None,
        )

    def _expert_return(self) -> MeasuredReturn | None:
        if self._oracle is None or not (shown := self._oracle.demonstrations):
            return None
        returns = [each.discounted_return(self._setting.task.gamma) for each in shown]
        if self._repeats:
            return MeasuredReturn(returns[-1], returns[-1], returns[-1], 1)
        return mean_return(returns, max(float(np.abs(each.rewards).max()) for each in shown))

    def _refute(self, policy: Lookahead) -> tuple[Lookahead, str] | None:
        """Return a policy that earns more than the most optimistic parameter promises, if one is easily found."""
        setting = self._setting
        promise = setting.starts.promise(self._theta)
        with suppress(BudgetError):
            solved = Fallback(setting, policy, self._length()).solve_model(_RIVAL_SAMPLES)
            if solved is not None and solved[1] > promise + setting.epsilon:
                earned = self._measure(solved[0], [])
                if earned.low > promise:
                    return solved[0], (
                        f"The features cannot represent the optimal value with a parameter of norm at most "
                        f"{self._evidence.bound:g}. Those that fit promise at most {promise + 0.0:.3g}, and the plan, "
                        f"which solves a sampled model, earns {earned.estimate:.3g}. It has no guarantee."
                    )
        return None

    def _best(self, candidates: list[Lookahead], fallback: bool) -> Lookahead:
        """Choose by measured return. These episodes do not also score the winner."""
        contest = Fallback(self._setting, candidates[0], self._length())
        with suppress(BudgetError):
            if fallback:
                contest.run(candidates, self._oracle)
            else:
                contest.choose(candidates)
        return contest.best

    def _stage(self) -> str:
        return f"guess {self._iterations}, {self._meter.expert_queries} queries, {self._meter.samples:,} samples"

    def _guess(self) -> Floats:
        self._theta = self._guesses[self._meter.expert_queries] = self._evidence.guess()
        self._checker.allowance = 4 * self._evidence.allowance
        self._setting.progress(self._stage(), 0, 1)
        return self._theta

    def _guess_and_check(self) -> float:
        """Return a bound on the loss of the first guess that passes."""
        setting = self._setting
        screened = False
        failed_audits = 0
        while True:
            self._iterations += 1
            verdict = self._check_guess(screened, failed_audits)
            is_flagged = self._evidence.against_features() is not None
            keeps_promise = verdict.failure is None and verdict.shortfall <= setting.epsilon
            if keeps_promise and not is_flagged:
                verdict = self._against_expert(verdict.shortfall)
            screened = verdict.failure is None
            if verdict.failure is not None:
                setting.simulator.restore(verdict.failure.state.checkpoint)
                self._evidence.mend(verdict.failure)
            elif verdict.shortfall <= setting.epsilon or is_flagged:
                return verdict.shortfall
            elif self._evidence.deterministic or (failed_audits := failed_audits + 1) > _MAX_FAILED_AUDITS:
                rival = "the expert's" if keeps_promise else "promised"
                gap = f"up to {verdict.shortfall:.3g} less" if verdict.shortfall < np.inf else "less"
                raise GiveUpError(
                    "stalled", f"Every state is consistent, yet episodes earn {gap} than {rival}. {_STALLED}"
                )

    def _check_guess(self, screened: bool, failed_audits: int) -> Verdict:
        """Guess, and check that the policy earns the promise."""
        evidence = self._evidence
        checker = self._checker
        theta = self._guess()
        is_flagged = evidence.against_features() is not None
        briefly = evidence.is_pinned() or is_flagged
        if evidence.deterministic:
            return checker.exact(theta, briefly, evidence.repeats)
        if not screened and (failure := checker.screen(theta, briefly)) is not None:
            return Verdict(failure)
        if is_flagged:
            return Verdict()  # The promise bounds nothing now, so there is no point in auditing it.
        error = _SLACK_SHARE * self._setting.epsilon / CONFIDENCE * 0.7**failed_audits
        while evidence.sharpen(error, checker.visited):
            theta = self._guess()
        return checker.audit(theta)

    def _against_expert(self, shortfall: float) -> Verdict:
        if self._oracle is None:
            return Verdict(shortfall=shortfall)
        found = ExpertComparison(self._setting, self._oracle, self._checker.policy(self._theta)).run(self._length())
        if found.is_cut_short and found.loss_bound > self._setting.epsilon:
            raise GiveUpError(
                "unverified",
                "The plan earns what it promises, but the budget of questions left too little of the expert's own play "
                "to confirm that the expert earns no more. Raise the budget for checking.",
            )
        return Verdict(found.counterexample, max(found.loss_bound, shortfall))

    def _candidates(self, policy: Lookahead) -> list[Lookahead]:
        """Return the best fit, the last guess and some earlier guesses, each greedy and consistent."""
        if not self._evidence.deterministic:
            # Keep the look ahead cheap enough for many episodes, and for some to fit in what is left of the budget.
            samples = min(_EPISODE_SAMPLES, (1 - _CHOICE_SHARE) * self._setting.max_samples / FEW_EPISODES)
            affordable = int(samples / (self._length() * len(self._setting.simulator.actions)))
            draws = max(2, min(_MAX_DRAWS, affordable)) if self._evidence.has_seen_noise() else 2
            policy = dataclasses.replace(policy, draws=draws, max_draws=draws)
        earlier = list(self._guesses.values())[-2:0:-1]
        thetas = [*self._evidence.best_fit(), policy.theta, *earlier[:: len(earlier) // 3 + 1]]
        return [dataclasses.replace(policy, theta=each, greedy=greedy) for each in thetas for greedy in (True, False)]
