"""One run of a learner, with an estimate that no episode both chose and scored."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.base.progress import Progress
from bellfit.learning.holdout import suits_folds, train_and_test
from bellfit.learning.learner import Learned
from bellfit.learning.memory import summaries_to_try, with_history
from bellfit.learning.recipe import Recipe
from bellfit.learning.settings import SETTINGS
from bellfit.logs.dataset import Dataset
from bellfit.ope.estimate import Estimate
from bellfit.ope.interval import Uncertainty
from bellfit.ope.problem import Problem
from bellfit.ope.structure import LogStructure
from bellfit.ope.verdict import concerns_about, verdict_of
from bellfit.policies.cross_fitted import FOLDS
from bellfit.policies.targets import LearnedTarget
from bellfit.policies.training import stamped
from bellfit.workflows.analysis import Analysis


@dataclass(frozen=True, eq=False)
class Run:
    learned: Learned
    train: Dataset
    test: Dataset  # the episodes that were held out, of which folds need none
    problem: Problem | None = None  # None where the log is too small to score anything
    estimate: Estimate | None = None


def learn_and_score(data: Dataset, recipe: Recipe, analysis: Analysis, progress: Progress) -> Run:
    """Where the past may matter, learn again with it."""
    run = _scorable_run(data, recipe, analysis, progress)
    if run.problem is None or run.estimate is None or run.problem.structure.model:
        return run
    history = summaries_to_try(run.problem.structure, run.estimate.history)
    if not history.summaries:
        return run
    # The summaries move without noise, which must not pass for deterministic dynamics.
    remembering = data.transformed(partial(with_history, history, recipe.history))
    other = _run(remembering, recipe, analysis, progress, models=False)
    if not _is_clearly_better(other, run):
        return run
    policy = replace(other.learned.policy, history=history if recipe.history else None)
    return replace(other, learned=replace(other.learned, policy=policy))


def _scorable_run(data: Dataset, recipe: Recipe, analysis: Analysis, progress: Progress) -> Run:
    """Where the log cannot score what `auto` chose, a tree or a table that it can score takes its place."""
    run = _run(data, recipe, analysis, progress, models=True)
    if run.problem is None or _is_scorable(run) or recipe.method != "auto" or run.test.parts:
        return run
    if run.problem.structure.index and run.learned.method != "table":
        table = _run(data, replace(recipe, method="table", depth=None), analysis, progress, models=True)
        if _is_scorable(table):
            return table
    tree = _run(data, replace(recipe, method="tree"), analysis, progress, models=True)
    assert tree.problem and tree.estimate
    gains = _is_scorable(tree) and tree.estimate.value > analysis.scorer(tree.problem.structure).behaviour.value
    return tree if gains else run


def _is_scorable(run: Run) -> bool:
    assert run.problem and run.estimate
    concerns = concerns_about(run.estimate, run.problem.data.summary, run.problem.structure.bounds)
    return verdict_of(concerns) != "unsupported"


def _run(data: Dataset, recipe: Recipe, analysis: Analysis, progress: Progress, *, models: bool) -> Run:
    def structure_of(some: Dataset) -> LogStructure:
        return LogStructure(some, analysis.gamma, analysis.stream("structure"), models=models)

    structure = structure_of(data)
    rng = analysis.stream("learning")
    nothing = replace(data, parts=[])
    if len(np.unique(data.first.group[data.first.episode])) < SETTINGS.min_groups:
        return Run(recipe.learner(folds=0).fit(structure, rng, progress), data, nothing)
    if suits_folds(structure):
        train, test = data, nothing
        learned = recipe.learner(FOLDS).fit(structure, rng, progress)
        problem = Problem(structure, learned.cross_fitted)
    else:
        train, test = train_and_test(data, analysis.stream("split"))
        learned = recipe.learner(folds=1).fit(structure_of(train), rng, progress)
        policy = stamped(learned.policy, data, train, test, analysis.gamma, None)
        problem = Problem(structure_of(test), LearnedTarget(policy))
    progress("scoring", 0, 1)
    return Run(learned, train, test, problem, analysis.scorer(problem.structure).estimate(problem))


def _is_clearly_better(run: Run, other: Run) -> bool:
    assert run.problem and run.estimate and other.estimate
    bounds = run.problem.structure.bounds
    difference = Uncertainty.of(run.estimate, bounds) - Uncertainty.of(other.estimate, bounds)
    return _is_scorable(run) and difference.value > SETTINGS.history_errors * difference.standard_error
