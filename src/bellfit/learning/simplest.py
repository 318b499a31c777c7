"""The learner that returns the simplest policy that does about as well: a constant, a small tree, or the full fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bellfit.approx.decision_tree import DecisionTree
from bellfit.approx.support import eligible_actions
from bellfit.base.arrays import Bools, Floats, Ints, sums
from bellfit.base.progress import Progress
from bellfit.learning.constraints import gaps_of
from bellfit.learning.last_backup import LastBackup
from bellfit.learning.learner import Learned, Learner, Trial
from bellfit.learning.scores import Occupancy, doubly_robust
from bellfit.learning.settings import SETTINGS
from bellfit.learning.tree_search import TreeSearch
from bellfit.ope.structure import LogStructure
from bellfit.policies.cross_fitted import CrossFitted, draw_folds
from bellfit.policies.policy import Policy


@dataclass(frozen=True)
class Simplest:
    inner: Learner
    depths: tuple[int, ...]  # of the trees that are tried; 0 is a constant
    only_trees: bool
    cross_fits: bool  # Otherwise other episodes will score the policy, and one fold is enough to choose by.

    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        inner_rng, folds_rng = rng.spawn(2)
        learned = self.inner.fit(structure, inner_rng, progress)
        if learned.backup is None or not (self.depths or self.cross_fits):
            return learned
        progress("checking by folds", 0, 1)
        folds = Folds(structure, learned.backup, self.cross_fits, folds_rng)
        trees = Trees(folds, thorough=self.only_trees)
        fitted = [trees.fitted(depth) for depth in self.depths]
        tree = _best_in_the_log(structure, fitted) if self.only_trees else _simplest(trees, fitted)
        cross_fitted = _cross_fitted(trees, tree) if self.cross_fits else None
        if tree is None:
            return replace(learned, cross_fitted=cross_fitted)
        depth = tree.function.depth
        trial = Trial("tree", f"tree of depth {depth}", 1.0) if depth else Trial("constant", "one action", 1.0)
        trials = [trial, *(replace(one, weight=0.0) for one in learned.trials)]
        return Learned(tree.policy, trials, cross_fitted=cross_fitted)


class Folds:
    """The full fit, made again without each fold."""

    def __init__(
        self, structure: LogStructure, backup: LastBackup, all_folds: bool, rng: np.random.Generator
    ) -> None:
        self.structure = structure
        self.backup = backup
        self.rng = rng
        self.occupancy = Occupancy(structure)
        self.held = draw_folds(structure.log, rng)[: None if all_folds else 1]

    @cached_property
    def fits(self) -> list[tuple[Floats, Ints]]:
        return [self.backup.without(held, self.rng) for held in self.held]

    @cached_property
    def scores(self) -> Floats:
        """Doubly robust, each from the fit that its row took no part in, where there is one."""
        q = self.backup.q.copy()
        for held, (own, _) in zip(self.held, self.fits, strict=True):
            q[held] = own[held]
        return doubly_robust(self.structure, q, self.backup.targets)

    def earned(self, choices: list[Ints]) -> Floats:
        """Return each held-out transition's score under the choices of its own fold."""
        point = self.structure.log.point
        rows = np.arange(len(point))
        own = (held[point] * self.scores[rows, one[point]] for held, one in zip(self.held, choices, strict=True))
        return np.asarray(sum(own))


@dataclass(frozen=True, eq=False)
class FittedTree:
    function: DecisionTree
    policy: Policy
    depth: int  # that the search was allowed
    weights: Floats  # of the transitions, in the search
    choices: Ints
    occupancy: Floats


class Trees:
    def __init__(self, folds: Folds, thorough: bool) -> None:
        self.folds = folds
        self._log = folds.backup.source
        self._thorough = thorough
        self._is_one_step = bool(folds.structure.log.terminated.all())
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
    def _is_supported(self) -> Bools:
        log = self._log
        return eligible_actions(self.folds.backup.policy.counts(log.states[log.point]), None)

    def _scores(self, q: Floats) -> Floats:
        """Over many steps a row's own residual is mostly noise, so there the tree follows the fitted values."""
        log = self._log
        scores = self.folds.scores if self._is_one_step else q[log.point]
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
        rows = np.arange(len(scores))
        regrets = scores[rows, backup.choices[self._log.point], None] - scores
        visited = [self._greedy_occupancy, SETTINGS.logged_share * self.folds.occupancy.logged]
        found: dict[DecisionTree, FittedTree] = {}
        for _ in range(SETTINGS.tree_rounds if self._thorough and not self._is_one_step else 1):
            weights = np.sum(visited, axis=0)
            function = self._search.best(weights[:, None] * scores, rows, depth)
            if function in found:
                break
            choices = self._choices(function)
            policy = replace(backup.policy, function=function, min_rows=0, values=backup.policy.function)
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

    def anew(self, tree: FittedTree | None, held: Bools) -> Ints:
        """Return the choices of a fold of a further repeat. None stands for the full fit."""
        backup = self.folds.backup
        if tree is not None and self._is_one_step:
            return self.without(tree, held, backup.q)
        q, choices = backup.without(held, self.folds.rng)
        return choices if tree is None else self.without(tree, held, q)


def _is_in_the_log(structure: LogStructure, policy: Policy) -> bool:
    return gaps_of(structure, policy).chance <= SETTINGS.tolerated_gap_chance


def _best_in_the_log(structure: LogStructure, trees: list[FittedTree]) -> FittedTree:
    """The deepest comes first."""
    return next((tree for tree in trees if _is_in_the_log(structure, tree.policy)), trees[0])


def _simplest(trees: Trees, fitted: list[FittedTree]) -> FittedTree | None:
    """Return the first tree whose cross-validated gain is nearly the best one's, or None for the full fit."""
    folds = trees.folds
    structure = folds.structure
    log = structure.log
    if not fitted:
        return None
    greedy = folds.earned([choices for _, choices in folds.fits])
    logged = folds.earned([log.taken] * len(folds.held))
    if log.schema.amounts is None:
        logged = folds.backup.targets * np.any(folds.held, axis=0)[log.point]
    gain = folds.occupancy.logged * (greedy - logged)

    def is_close(own: Floats, best: Floats) -> bool:
        shortfalls = sums(log.group[log.episode], best - own)
        error = np.linalg.norm(shortfalls - shortfalls.mean())
        return bool(shortfalls.sum() <= max(SETTINGS.simplicity_share * best.sum(), SETTINGS.simplicity_errors * error))

    def gains_of(tree: FittedTree, choices: list[Ints]) -> Floats:
        return gain - tree.occupancy * (greedy - folds.earned(choices))

    gains: dict[FittedTree | None, Floats] = {}
    for tree in fitted:
        # A tree does best on the rows that chose it, so one that falls short even there needs no folds.
        is_promising = is_close(gains_of(tree, [tree.choices] * len(folds.held)), gain)
        if is_promising and _is_in_the_log(structure, tree.policy):
            gains[tree] = gains_of(tree, trees.by_fold(tree))
    gains[None] = gain
    best = max(gains.values(), key=np.sum)
    return next(tree for tree, own in gains.items() if is_close(own, best))


def _cross_fitted(trees: Trees, tree: FittedTree | None) -> CrossFitted:
    """Repeat the folds until they agree, or as often as the log's size allows."""
    folds = trees.folds
    log = folds.structure.log
    held = list(folds.held)
    choices = [own for _, own in folds.fits] if tree is None else list(trees.by_fold(tree))
    disagreement = np.mean([own != choices[0] for own in choices])
    repeats = np.clip(SETTINGS.repeated_rows // log.transitions, 1, SETTINGS.max_repeats)
    for _ in range(repeats - 1 if disagreement > SETTINGS.settled_share else 0):
        further = draw_folds(log, folds.rng)
        held += further
        choices += [trees.anew(tree, own) for own in further]
    return CrossFitted.of_choices(held, choices, len(log.actions), folds.backup.policy.support)
