"""Policies that change each logged amount, such as "prices up 5%" (Diaz and van der Laan, 2012)."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_number
from bellfit.base.errors import InputError
from bellfit.logs.log import Log
from bellfit.policies.targets import Target, TargetPolicy, at_amounts


@dataclass(frozen=True)
class Modification(TargetPolicy):
    """An amount that it takes past the logged range is a gap."""

    by: float
    generalises = False
    follows_logged_action = True

    def __post_init__(self) -> None:
        check_number("by", self.by, minimum=-np.inf)

    @abstractmethod
    def changed(self, amounts: Floats) -> Floats: ...

    def probabilities_at(self, log: Log) -> Target:
        if log.amount is None:
            raise InputError(f"{self} changes amounts, and this log's actions are labels. Read it with --continuous.")
        amounts = log.amount.copy()
        is_empty = np.isnan(amounts[log.next_point]) & ~log.terminated  # A record's last row may hold only a state.
        amounts[log.next_point[is_empty]] = amounts[log.point[is_empty]]
        return at_amounts(log, self.changed(np.nan_to_num(amounts)))

    @property
    def as_argument(self) -> str:
        return f"bellfit.{type(self).__name__}({self.by!r})"


class Shift(Modification):
    """Adds to every logged amount."""

    def changed(self, amounts: Floats) -> Floats:
        return amounts + self.by


class Scale(Modification):
    """Multiplies every logged amount."""

    def changed(self, amounts: Floats) -> Floats:
        return amounts * self.by
