"""Scoring several policies on one log, so that their estimates pair and the logged behaviour is fitted once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellfit.ope.choice import Choice
from bellfit.ope.estimate import Estimate
from bellfit.ope.evaluation import Evaluation, compared
from bellfit.ope.problem import Problem
from bellfit.ope.structure import LogStructure
from bellfit.policies.targets import TargetPolicy


@dataclass(frozen=True, eq=False)
class Scorer:
    structure: LogStructure
    estimators: Choice
    level: float
    entropy: tuple[int, ...]  # Every policy gets the same draws, so that its value does not depend on its company.

    @cached_property
    def behaviour(self) -> Estimate:
        return self.estimators.behaviour.estimate(Problem(self.structure, None), self._streams()[1])

    def estimate(self, problem: Problem) -> Estimate:
        return self.estimators.target.estimate(problem, self._streams()[0])

    def score(self, policy: TargetPolicy) -> Evaluation:
        problem = Problem(self.structure, policy)
        return self.judge(problem, self.estimate(problem))

    def judge(self, problem: Problem, estimate: Estimate) -> Evaluation:
        """Take an estimate that was made elsewhere, from the same groups."""
        return compared(problem, estimate, self.behaviour, self.level)

    def _streams(self) -> list[np.random.Generator]:
        return np.random.default_rng(self.entropy).spawn(2)
