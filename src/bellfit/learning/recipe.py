"""From the keywords of `learn` to a learner."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import starmap
from typing import Any

from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.learning.budgets import Budgeted
from bellfit.learning.candidates import candidates_for, for_costs
from bellfit.learning.deconfounding import Deconfounded
from bellfit.learning.learner import Learner
from bellfit.learning.limits import Limit, OutcomeLimit, ShareLimit
from bellfit.learning.refinement import Refined
from bellfit.learning.robust import Robust
from bellfit.learning.selection import Stacked
from bellfit.learning.settings import SETTINGS
from bellfit.learning.simplest import Simplest
from bellfit.learning.suppression import WithoutRareStates
from bellfit.logs.schema import Label


@dataclass(frozen=True)
class Recipe:
    method: Any = "auto"
    depth: int | None = None
    history: bool = True
    confounding: float = 1.0
    baseline: Label | None = None  # where it is one action, and a hidden cause is allowed for
    limits: Sequence[tuple[str, float]] = ()
    shares: Sequence[tuple[Label, float]] = ()

    def __post_init__(self) -> None:
        candidates_for(self.method)
        if self.budget and self.confounding > 1:
            raise InputError("A budget cannot be kept under a hidden cause, since the costs are then in doubt too.")
        if self.depth is not None:
            check_count("depth", self.depth, minimum=0, maximum=SETTINGS.max_depth)
            if self.method not in ("auto", "tree"):
                raise InputError(f"depth is for the methods tree and auto, and the method is {self.method!r}.")

    @property
    def budget(self) -> tuple[Limit, ...]:
        return (*starmap(OutcomeLimit, self.limits), *starmap(ShareLimit, self.shares))

    def keywords(self, seed: int) -> dict[str, Any] | None:
        """Return what repeats the run, or None if that holds the user's own code."""
        return asdict(self) | {"seed": seed} if isinstance(self.method, str) else None

    def learner(self, folds: int) -> Learner:
        stacked = Stacked(candidates_for(self.method))
        fitted: Learner = Deconfounded(Refined(stacked) if self.method in ("auto", "tree") else stacked)
        if self.confounding > 1:
            fitted = Robust(fitted, self.confounding, self.baseline)
        depths = tuple(range((SETTINGS.default_depth if self.depth is None else self.depth) + 1))
        if self.budget:  # A simpler policy would spend otherwise, so only a tree that is asked for is tried.
            depth = depths[-1] if self.method == "tree" else None
            budgeted = Budgeted(fitted, Deconfounded(Stacked(for_costs)), self.budget, depth)
            return Simplest(budgeted, () if depth is None else (depth,), depth is not None, folds)
        if self.method == "tree":
            return Simplest(fitted, depths[::-1], True, folds)
        full_fit = Simplest(fitted, (), False, folds)
        if self.method != "auto":
            return full_fit
        return WithoutRareStates(Simplest(fitted, depths, False, folds), full_fit)
