"""What `learn` asks of a learner."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bellfit.base.progress import Progress
from bellfit.logs.dataset import Dataset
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

    @property
    def method(self) -> str:
        """The kind of function with the most weight."""
        methods = [trial.method for trial in self.trials]
        return max(methods, key=lambda method: sum(one.weight for one in self.trials if one.method == method))


class Learner(Protocol):
    def fit(self, data: Dataset, gamma: float, rng: np.random.Generator, progress: Progress) -> Learned: ...
