"""What a budget bounds: an outcome's value, or an action's share of the decisions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_number
from bellfit.base.errors import InputError
from bellfit.logs.log import Log
from bellfit.logs.schema import Label
from bellfit.tables.cells import fold
from bellfit.tables.table import listed, shown


@dataclass(frozen=True)
class Limit(ABC):
    name: Label
    most: float

    @abstractmethod
    def costs(self, log: Log) -> Floats:
        """Return each transition's cost."""

    @abstractmethod
    def spend(self, value: float, decisions: float) -> float:
        """From the value of the costs, and the discounted number of decisions, to the unit of `most`."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """What a message calls the thing that is limited."""

    @property
    def possible(self) -> tuple[float, float]:
        """The least and the most that a spend can be."""
        return (-np.inf, np.inf)

    @property
    def idle(self) -> float:
        """The cost of a decision that spends nothing."""
        return 0.0

    def as_reward(self, log: Log) -> Log:
        return replace(log, reward=self.costs(log))


@dataclass(frozen=True)
class OutcomeLimit(Limit):
    def __post_init__(self) -> None:
        check_number(f"The limit on {shown(self.name)}", self.most, minimum=-np.inf)

    @property
    def subject(self) -> str:
        return shown(self.name)

    def column(self, log: Log) -> str:
        name = next((name for name in log.outcome_names if fold(name) == fold(str(self.name))), None)
        if name is None:
            raise InputError(
                f"The limit names {shown(self.name)}, which is no outcome. Read the log with it in outcomes."
            )
        return name

    def costs(self, log: Log) -> Floats:
        return log.with_outcome(self.column(log)).reward

    def spend(self, value: float, decisions: float) -> float:
        return value


@dataclass(frozen=True)
class ShareLimit(Limit):
    """A ratio of two values is at most c just where the first, less c times the second, is at most 0."""

    def __post_init__(self) -> None:
        check_number(f"The share of {shown(self.name)}", self.most, minimum=0, maximum=1)

    @property
    def subject(self) -> str:
        return f"the share of {shown(self.name)}"

    @property
    def possible(self) -> tuple[float, float]:
        return (0.0, 1.0)

    @property
    def idle(self) -> float:
        return -self.most

    def costs(self, log: Log) -> Floats:
        if log.schema.amounts:
            raise InputError("A share is of one action, and these are amounts. Limit an outcome instead.")
        code = log.schema.action_codes([self.name])[0]
        if code < 0:
            raise InputError(f"The share names {shown(self.name)}, and the log's actions are {listed(log.actions)}.")
        return np.asarray((log.action == code) - self.most, float)

    def spend(self, value: float, decisions: float) -> float:
        return self.most + value / decisions
