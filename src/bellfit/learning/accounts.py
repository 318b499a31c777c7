"""What a policy earns or spends of something other than the reward."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.cluster import Kept
from bellfit.learning.limits import Limit
from bellfit.learning.settings import SETTINGS
from bellfit.logs.dataset import itself
from bellfit.logs.log import Log
from bellfit.ope.estimate import Estimate, Nuisances
from bellfit.ope.interval import Interval, Uncertainty
from bellfit.ope.problem import PolicyLog, Problem
from bellfit.ope.structure import LogStructure
from bellfit.ope.verdict import concerns_about, verdict_of

ROUNDING = 1e-9

_SHARED = ("support", "relevant", "neighbourhoods", "index")  # They say where the log is, whatever is valued there.


class Account:
    """The same log, with another quantity as its reward."""

    def __init__(self, source: LogStructure, as_reward: Callable[[Log], Log], *, models: bool) -> None:
        self.source = source
        self.structure = source.changed(as_reward, models=models)
        for name in _SHARED:
            setattr(self.structure, name, getattr(source, name))

    def problem(self, source: Problem) -> Problem:
        """Take the policy's choices from the source. Asked again, one with a history would recall the wrong reward."""
        if source.policy is None:
            return Problem(self.structure, None)
        return _Recast(self.structure, source.policy, source)


@dataclass(frozen=True, eq=False)
class _Recast(Problem):
    source: Problem

    @cached_property
    def first(self) -> PolicyLog:
        return _on(self.source.first, self.structure.log)

    @cached_property
    def parts(self) -> list[Kept]:
        store = self.data.store
        return store.keep(itself, [self.first]) + store.keep(_on, self.source.parts[1:], self.data.logs[1:])


def _on(part: PolicyLog, log: Log) -> PolicyLog:
    return replace(part, log=log, source=log)


@dataclass(frozen=True, eq=False)
class Check:
    """One policy's estimate in the account of one limit."""

    limit: Limit
    account: Account
    problem: Problem
    estimate: Estimate

    @cached_property
    def _errors(self) -> Uncertainty:
        return Uncertainty.of(self.estimate, self.account.structure.bounds)

    @cached_property
    def _decisions(self) -> float:
        return float(sum(self.problem.data.store.map(_total_weight, self.estimate.nuisances)))

    def _in_units(self, value: float) -> float:
        return float(np.clip(self.limit.spend(value, self._decisions), *self.limit.possible))

    @cached_property
    def rough(self) -> tuple[float, float, float]:
        """The estimate and two ends that steer the search. Large gaps are left out, since no price would close them."""
        errors = self._errors
        reach = errors.half_width(SETTINGS.limit_level)
        top = errors.value + reach + min(errors.above, reach)
        return self._in_units(errors.value), self._in_units(errors.value - reach), self._in_units(top)

    @cached_property
    def is_costless(self) -> bool:
        """Whether the policy takes only actions that never cost anything in the log."""
        if self.problem.policy is None:
            return False
        log = self.account.structure.log
        is_taken = np.asarray(self.problem.first.logged_probabilities.any(axis=0))
        return bool(np.all(log.reward[is_taken[log.action]] == self.limit.idle))

    @cached_property
    def spend(self) -> Interval:
        if self.is_costless:
            return Interval(0.0, 0.0, 0.0)
        bounds = self.account.structure.bounds
        if verdict_of(concerns_about(self.estimate, self.problem.data.summary, bounds)) == "unsupported":
            return Interval()
        value = self._errors.interval(SETTINGS.limit_level, *bounds.limits)
        return Interval(*(self._in_units(end or 0.0) for end in (value.estimate, value.low, value.high)))

    @property
    def excess(self) -> float:
        """By how much the upper end passes the limit, as the search sees it."""
        return (0.0 if self.is_costless else self.rough[2]) - self.limit.most


def _total_weight(fit: Nuisances) -> float:
    return float(fit.weights.sum())


@dataclass(frozen=True, eq=False)
class Spending:
    """How a policy stands with one limit."""

    check: Check
    price: float  # the reward that one more unit of cost would buy. For a share, a unit is one more such decision.
    curve: Floats | None  # (prices, 2) how much more other prices would spend and earn; None if no limit binds

    @property
    def limit(self) -> Limit:
        return self.check.limit

    @property
    def spend(self) -> Interval:
        return self.check.spend
