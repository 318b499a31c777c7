"""Fitted Q iteration with one function class, on a log of any size."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bellfit.approx.protocol import FunctionClass
from bellfit.approx.sample import Sample
from bellfit.approx.sums import SUMS, merged
from bellfit.approx.support import Support, eligible_actions
from bellfit.approx.table import Table, TableFunction
from bellfit.base.arrays import Floats
from bellfit.base.cluster import Kept
from bellfit.base.errors import ConvergenceError
from bellfit.base.progress import Progress
from bellfit.batch.bellman import check_attainable, support_of
from bellfit.batch.bounds import ValueBounds, value_bounds
from bellfit.batch.loop import bellman_loop, maximising
from bellfit.batch.refit import refit
from bellfit.learning.settings import SETTINGS
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.policies.policy import Policy


@dataclass(frozen=True, eq=False)
class Candidate:
    method: str
    description: str
    function_class: FunctionClass
    iterations: int | None = None
    min_rows: int = 1
    uses_unselected_columns: bool = False  # which seem not to matter, so it counts only on good evidence

    @property
    def is_table(self) -> bool:
        return isinstance(self.function_class, Table)


class Fitting:
    """Fits candidates to one sample, and finds its support once for all of them."""

    def __init__(self, sample: Sample, gamma: float, bounds: ValueBounds) -> None:
        self._sample = sample
        self._gamma = gamma
        self._bounds = bounds

    @classmethod
    def of(cls, log: Log, gamma: float) -> "Fitting":
        return cls(Sample.of(log), gamma, value_bounds(log.summary, gamma))

    @cached_property
    def _support(self) -> Support:
        return support_of(self._sample)

    def fit(self, candidate: Candidate, rng: np.random.Generator) -> Policy | None:
        """Return None if the fit diverges."""
        sample = self._sample
        fitter = candidate.function_class.bind(sample, rng)
        support = support_of(sample, fitter) if candidate.is_table else self._support
        backup = maximising(eligible_actions(support(sample.states), sample.allowed, candidate.min_rows))
        try:
            outcome = bellman_loop(
                sample,
                fitter,
                backup,
                gamma=self._gamma,
                steps=self._bounds.effective_horizon,
                iterations=candidate.iterations,
                tol=SETTINGS.table_tolerance if candidate.is_table else SETTINGS.tolerance,
                max_jumps=SETTINGS.table_jumps if candidate.is_table else SETTINGS.max_jumps,
                max_plain=SETTINGS.max_plain,
                limits=self._bounds.limits,
            )
            check_attainable(float(sample.starts @ outcome.v), self._bounds)
        except ConvergenceError:
            return None
        return Policy(sample.schema, fitter.function(), support, candidate.min_rows)


def _partial_sum(starts: float, log: Log) -> Sample:
    return Sample.of(log).as_partial_sum(log.summary.starts / starts)


def _with_no_amounts(sample: Sample) -> tuple[Sample, Floats]:
    return sample, np.zeros((len(sample.states), 0))


class FurtherParts:
    """Carries a fit from a dataset's first part to all of them. A fit that is no sum over rows stays as it is."""

    def __init__(self, data: Dataset, first: Sample, gamma: float, progress: Progress) -> None:
        self._data = data
        self._first = first
        self._gamma = gamma
        self._progress = progress

    @cached_property
    def _samples(self) -> list[Kept]:
        return self._data.store.keep(partial(_partial_sum, self._data.summary.starts), self._data.logs)

    def refit(self, candidate: Candidate, policy: Policy, rng: np.random.Generator) -> Policy:
        data = self._data
        if len(data.parts) == 1:
            return policy
        bounds = value_bounds(data.summary, self._gamma)
        if isinstance(policy.function, TableFunction):
            whole = merged(data.store.map(_with_no_amounts, self._samples))[0]
            return Fitting(whole, self._gamma, bounds).fit(candidate, rng) or policy
        if type(policy.function) not in SUMS:
            return policy
        rows = (self._first, data.store, self._samples, data.transitions)
        steps = bounds.effective_horizon
        function = refit(
            policy, candidate.function_class, *rows, gamma=self._gamma, steps=steps, progress=self._progress
        )
        return replace(policy, function=function)
