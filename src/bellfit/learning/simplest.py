"""The learner that returns the simplest policy that does about as well: a constant, a small tree, or the full fit."""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.base.progress import Progress
from bellfit.learning.constraints import gaps_of
from bellfit.learning.folds import Folds
from bellfit.learning.learner import Learned, Learner, Trial
from bellfit.learning.settings import SETTINGS
from bellfit.learning.trees import FittedTree, Trees
from bellfit.ope.structure import LogStructure
from bellfit.policies.cross_fitted import FOLDS
from bellfit.policies.policy import Policy


@dataclass(frozen=True)
class Simplest:
    inner: Learner
    depths: tuple[int, ...]  # of the trees that are tried; 0 is a constant
    only_trees: bool
    folds: int  # All of them score the policy. One is enough to choose it by, and a tiny log has none.

    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        inner_rng, folds_rng = rng.spawn(2)
        learned = self.inner.fit(structure, inner_rng, progress)
        assert learned.backup is not None
        # Where rollouts chose the policy, the fitted values are too rough to judge a simpler one by.
        chooses = self.depths and self.folds and structure.model is None
        if not (chooses or self.only_trees or self.folds == FOLDS):
            return learned
        progress("checking by folds", 0, 1)
        folds = Folds(structure, learned.backup, self.folds, folds_rng)
        trees = Trees(folds, thorough=self.only_trees, priced=bool(learned.spending))
        fitted = [trees.fitted(depth) for depth in self.depths]
        tree = _best_in_the_log(structure, fitted) if self.only_trees else _simplest(trees, fitted)
        cross_fitted = None
        if self.folds == FOLDS:
            cross_fitted = folds.of_full_fit() if tree is None else trees.cross_fitted(tree)
        if tree is None:
            return replace(learned, cross_fitted=cross_fitted)
        depth = tree.function.depth
        trial = Trial("tree", f"tree of depth {depth}", 1.0) if depth else Trial("constant", "one action", 1.0)
        trials = [trial, *(replace(one, weight=0.0) for one in learned.trials)]
        return Learned(tree.policy, trials, cross_fitted=cross_fitted, spending=learned.spending)


def _is_in_the_log(structure: LogStructure, policy: Policy) -> bool:
    return gaps_of(structure, policy).chance <= SETTINGS.tolerated_gap_chance


def _best_in_the_log(structure: LogStructure, trees: list[FittedTree]) -> FittedTree:
    """The deepest comes first."""
    return next((tree for tree in trees if _is_in_the_log(structure, tree.policy)), trees[0])


def _simplest(trees: Trees, fitted: list[FittedTree]) -> FittedTree | None:
    """Return the first tree whose cross-validated gain is nearly the best one's, or None for the full fit."""
    folds = trees.folds

    rounding = 1e-9 * np.abs(folds.backup.targets).max()

    def is_close(shortfall: float, least: float) -> bool:
        return shortfall - least <= max(rounding, SETTINGS.simplicity_share * (folds.gain - least))

    shortfalls: dict[FittedTree | None, float] = {}
    for tree in fitted:
        # A tree does best on the rows that chose it, so one that falls short even there needs no folds.
        is_promising = is_close(folds.shortfall([tree.choices] * len(folds.held), tree.occupancy), 0.0)
        if is_promising and _is_in_the_log(folds.structure, tree.policy):
            shortfalls[tree] = folds.shortfall(trees.by_fold(tree), tree.occupancy)
    shortfalls[None] = 0.0
    best = min(shortfalls.values())
    return next(tree for tree, own in shortfalls.items() if is_close(own, best))
