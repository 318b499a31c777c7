"""The settings that `learn` and `evaluate` share, checked once."""

from dataclasses import dataclass

import numpy as np

from bellfit.base.checks import check_count, check_number
from bellfit.base.progress import Progress
from bellfit.batch.bounds import discount
from bellfit.logs.dataset import Dataset
from bellfit.ope.choice import Choice, estimators_named
from bellfit.ope.evaluation import Evaluation, evaluate_on
from bellfit.ope.structure import LogStructure
from bellfit.policies.targets import TargetPolicy


@dataclass(frozen=True)
class Analysis:
    gamma: float
    level: float
    seed: int
    estimators: Choice

    @classmethod
    def of(cls, data: Dataset, *, gamma: float | None, level: float, seed: int, estimator: str = "auto") -> "Analysis":
        check_count("seed", seed, minimum=0)
        check_number("level", level, minimum=0.5, maximum=0.9999)
        return cls(discount(data.summary, gamma), float(level), seed, estimators_named(estimator))

    def stream(self, stage: str) -> np.random.Generator:
        """Each stage draws from its own stream, so that a change in one leaves the others as they were."""
        return np.random.default_rng([self.seed, *stage.encode()])

    def score(self, data: Dataset, policy: TargetPolicy, progress: Progress) -> Evaluation:
        structure = LogStructure(data, self.gamma, self.stream("structure"))
        return evaluate_on(structure, policy, self.estimators, self.level, self.stream("scoring"), progress)
