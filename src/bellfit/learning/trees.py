"""Small trees as policies, over one step or many, within the log's support."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bellfit.approx.decision_tree import DecisionTree, Leaf
from bellfit.approx.sample import Sample
from bellfit.approx.support import Support, eligible_actions
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.learning.folds import Folds
from bellfit.learning.settings import SETTINGS
from bellfit.learning.tree_search import TreeSearch
from bellfit.policies.cross_fitted import CrossFitted
from bellfit.policies.policy import Policy


@dataclass(frozen=True, eq=False)
class FittedTree:
    function: DecisionTree
    policy: Policy
    depth: int  # that the search was allowed
    weights: Floats  # of the transitions, in the search
    choices: Ints
    occupancy: Floats


class Trees:
    """`priced` says that the values hold the prices of a budget, which the rows' own rewards know nothing of."""

    def __init__(self, folds: Folds, *, thorough: bool = False, priced: bool = False) -> None:
        self.folds = folds
        self._log = folds.backup.source
        self._thorough = thorough and not priced
        self._uses_residuals = bool(folds.structure.log.terminated.all()) and not priced
        self._by_fold: dict[FittedTree, list[Ints]] = {}

    @cached_property
    def _search(self) -> TreeSearch:
        log = self._log
        counts = np.ones(log.transitions) if log.count is None else log.count
        preferred = tuple(np.flatnonzero(self.folds.structure.relevant).tolist())
        cuts, work = SETTINGS.thorough_search if self._thorough else SETTINGS.quick_search
        return TreeSearch.of(log.schema, log.states[log.point], counts, cuts, work, preferred)

    @cached_property
    def _greedy_occupancy(self) -> Floats:
        return self.folds.occupancy.of(self.folds.backup.choices)

    @cached_property
    def _teacher(self) -> Policy:
        """The full fit. A tree carries evidence from one state to the next, so its support is counted by region."""
        policy = self.folds.backup.policy
        is_by_state = policy.support is not None and isinstance(policy.support.places, StateIndex)
        if not is_by_state or self.folds.structure.sample.has_no_neighbours:
            return policy
        return replace(policy, support=Support.of(Sample.of(self._log)))

    @cached_property
    def _is_supported(self) -> Bools:
        log = self._log
        return eligible_actions(self._teacher.counts(log.states[log.point]), None, self._teacher.min_rows)

    def _scores(self, q: Floats) -> Floats:
        """Over many steps a row's own residual is mostly noise, so there the tree follows the fitted values."""
        log = self._log
        scores = self.folds.scores if self._uses_residuals else q[log.point]
        if not self._is_supported.all():
            least = np.where(self._is_supported, q[log.point], np.inf).min(axis=1, keepdims=True)
            scores = np.where(self._is_supported, scores, least - self.folds.backup.targets.std())
        if log.allowed is not None:  # Some allowed action stands in for one that is not.
            allowed = log.allowed[log.point]
            scores = np.where(allowed, scores, np.mean(scores, axis=1, where=allowed, keepdims=True))
        return scores

    def _choices(self, function: DecisionTree) -> Ints:
        ranks = function(self._log.states)
        return (ranks if self._log.allowed is None else np.where(self._log.allowed, ranks, -np.inf)).argmax(axis=1)

    def fitted(self, depth: int) -> FittedTree:
        """Search where the greedy policy and the log go, and then also where the trees so far go, as DAgger does."""
        backup = self.folds.backup
        scores = self._scores(backup.q)
        values = backup.policy.values or backup.policy.function
        rows = np.arange(len(scores))
        regrets = scores[rows, backup.choices[self._log.point], None] - scores
        visited = [self._greedy_occupancy, SETTINGS.logged_share * self.folds.occupancy.logged]
        found: dict[DecisionTree, FittedTree] = {}
        for _ in range(SETTINGS.tree_rounds if self._thorough and not self._uses_residuals else 1):
            weights = np.sum(visited, axis=0)
            function = self._search.best(weights[:, None] * scores, rows, depth)
            if function in found:
                break
            choices = self._choices(function)
            policy = replace(self._teacher, function=function, min_rows=0, values=values)
            visited.append(self.folds.occupancy.of(choices))
            found[function] = FittedTree(function, policy, depth, weights, choices, visited[-1])
        return min(found.values(), key=lambda one: one.occupancy @ regrets[rows, one.choices[self._log.point]])

    def without(self, tree: FittedTree, held: Bools, q: Floats) -> Ints:
        rows = np.flatnonzero(~held[self._log.point])
        return self._choices(self._search.best(tree.weights[:, None] * self._scores(q), rows, tree.depth))

    def by_fold(self, tree: FittedTree) -> list[Ints]:
        if tree not in self._by_fold:
            fits = zip(self.folds.held, self.folds.fits, strict=True)
            self._by_fold[tree] = [self.without(tree, held, q) for held, (q, _) in fits]
        return self._by_fold[tree]

    def cross_fitted(self, tree: FittedTree) -> CrossFitted:
        backup = self.folds.backup

        def anew(held: Bools) -> Ints:
            return self.without(
                tree, held, backup.q if self._uses_residuals else backup.without(held, self.folds.rng)[0]
            )

        cross_fitted = self.folds.repeated(self.by_fold(tree), anew)
        return replace(cross_fitted, rivals=self._rivals(tree)) if isinstance(tree.function, Leaf) else cross_fitted

    def _rivals(self, constant: FittedTree) -> int:
        """Count the actions that are not clearly worse. Folds agree on the luckiest of them far too often."""
        scores = self.folds.scores
        chosen = scores[np.arange(len(scores)), constant.choices[self._log.point]]
        margins = constant.occupancy[:, None] * (chosen[:, None] - scores)
        errors = margins.std(axis=0) * np.sqrt(len(margins))
        return max(1, int(np.count_nonzero(margins.sum(axis=0) <= SETTINGS.rival_errors * errors)))
