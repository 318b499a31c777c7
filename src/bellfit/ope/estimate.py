"""What every estimator returns."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.cluster import Kept
from bellfit.logs.history import Recollection
from bellfit.logs.summary import Confounder
from bellfit.ope.clusters import ClusterInfluence, differences
from bellfit.ope.gaps import Gaps
from bellfit.ope.problem import Problem


@dataclass(frozen=True, eq=False)
class Nuisances:
    """A fit at the rows of one part. The estimate is mean v(start) + sum(weights * residuals), over all parts."""

    v: Floats  # (points,)
    residuals: Floats  # (transitions,) r + gamma * v(s') - q(s, a)
    weights: Floats  # (transitions,) the policy's discounted visits that each row stands for
    leverage: Floats  # (transitions,) how much a row's own target moves its fitted value

    def visits(self, problem: Problem) -> Floats:
        """Return the policy's discounted visits to each point of the first part: as a start, or from the row before."""
        log = problem.first.log
        arrivals = np.bincount(log.next_point.clip(0), log.discounts(problem.gamma) * self.weights, len(log.states))
        return np.asarray(log.start_counts / problem.data.summary.starts + arrivals)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value, and what may separate it from the truth. Each estimator fills its own."""

    estimator: str
    value: float
    influence: Floats  # (groups,) noise that two estimates from one log share; it sums to 0
    variance_terms: dict[str, float]  # further noise, which they do not share
    effective_episodes: float
    bias_terms: dict[str, float] = field(default_factory=dict)
    gaps: Gaps = field(default_factory=Gaps)
    stable: bool = True
    times: Floats | None = None  # (groups,) from 0 to 1, where the groups are the blocks of long records
    instability: float = 0.0  # a variance: how far the folds' policies differ, where the policy is cross-fitted
    history: tuple[Recollection, ...] = ()  # the summaries of the past that the rows showed to matter
    cluster_influences: tuple[ClusterInfluence, ...] = ()  # for each column within whose levels rows share their luck
    confounders: tuple[Confounder, ...] = ()  # columns whose rare levels it pooled
    nuisances: list[Kept] = field(default_factory=list)  # a part each, or none where no rows are weighted
    fitted: "Estimate | None" = None  # where none are, an estimate of the same policy that has them

    @property
    def variance(self) -> float:
        return (
            self.plain_variance
            + sum(one.variance for one in self.cluster_influences)
            + sum(self.variance_terms.values())
        )

    @property
    def plain_variance(self) -> float:
        """The cluster-robust sandwich alone."""
        groups = len(self.influence)
        return float(self.influence @ self.influence) * groups / max(1, groups - 1)

    @property
    def effective_units(self) -> float:
        """How many independent episodes or clusters carry the estimate."""
        return min([self.effective_episodes, *(one.effective_levels for one in self.cluster_influences)])

    @property
    def bias(self) -> float:
        return sum(self.bias_terms.values())

    def variance_of_difference(self, other: "Estimate") -> float:
        """From the noise that both share, which mostly cancels."""
        shared = sum(one.variance for one in differences(self.cluster_influences, other.cluster_influences))
        return float(np.sum((self.influence - other.influence) ** 2) + shared)

    def with_bias(self, **terms: float) -> "Estimate":
        """Return a copy with further allowances."""
        return replace(self, bias_terms=self.bias_terms | terms)


class Estimator(Protocol):
    def estimate(self, problem: Problem, rng: np.random.Generator) -> Estimate: ...
