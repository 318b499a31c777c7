"""What `learn` asks of a learner."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bellfit.base.progress import Progress
from bellfit.learning.accounts import Spending
from bellfit.learning.last_backup import LastBackup
from bellfit.ope.structure import LogStructure
from bellfit.policies.cross_fitted import CrossFitted
from bellfit.policies.policy import Policy


@dataclass(frozen=True)
class Trial:
    """How one candidate fared."""

    method: str
    description: str
    weight: float  # its share in the returned policy's values
    bvft: float | None = None  # its tournament score on held-out rows; lower is better
    diverged: bool = False


@dataclass(frozen=True, eq=False)
class Learned:
    policy: Policy
    trials: list[Trial]
    backup: LastBackup | None = None  # of a policy that is greedy for fitted values
    cross_fitted: CrossFitted | None = None  # the same learner, as the folds see it
    spending: tuple[Spending, ...] = ()

    @property
    def method(self) -> str:
        """The kind of function with the most weight."""
        methods = [trial.method for trial in self.trials]
        return max(methods, key=lambda method: sum(one.weight for one in self.trials if one.method == method))


class Learner(Protocol):
    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned: ...
