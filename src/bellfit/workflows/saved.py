"""What the files of learned policies bring to `evaluate` and `compare`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bellfit.base.arrays import Ints
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress
from bellfit.batch.prepare import prepare
from bellfit.learning.recipe import Recipe
from bellfit.logs.dataset import Dataset
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.scoring import Scorer
from bellfit.ope.structure import LogStructure
from bellfit.ope.verdict import Concern
from bellfit.policies.cross_fitted import CrossFitted
from bellfit.policies.targets import LearnedTarget, TargetPolicy
from bellfit.policies.training import without
from bellfit.workflows.analysis import Analysis
from bellfit.workflows.learning_run import Run, learn_and_score


def discount_of(policies: Sequence[TargetPolicy], data: Dataset, given: float | None) -> float | None:
    """Return the discount that was given, or else the one that the policies were learned with."""
    sources = [one for policy in policies if (one := policy.provenance) and one.gamma is not None]
    if given is not None or not sources:
        return given
    if len(discounts := {source.gamma for source in sources}) > 1:
        raise InputError(f"The policies were learned with different discounts, {discounts}. Choose one with --gamma.")
    per = data.first.origin.keywords.get("per")
    for source in sources:
        if data.first.origin.table is not None and str(source.per) != str(per):
            unit = "row" if source.per is None else source.per
            raise InputError(
                f"The policy was learned with a discount of {source.gamma} per {unit}, and this log was read with "
                f"per={per!r}. Read it as that one was, or give --gamma."
            )
    return sources[0].gamma


def scored(data: Dataset, policies: list[TargetPolicy], analysis: Analysis, progress: Progress) -> list[Evaluation]:
    """Score the policies on a log as it was read. One that `learn` took from this very log is scored as it was then."""
    return scored_beside({}, data, prepare(data), policies, analysis, progress)


def scored_beside(
    runs: dict[TargetPolicy, Run],
    data: Dataset,
    prepared: Dataset,
    policies: list[TargetPolicy],
    analysis: Analysis,
    progress: Progress,
) -> list[Evaluation]:
    """`runs` holds those of the policies that were just learned. The first one's structure and seed serve all."""
    everyone = [*policies, *filter(None, [analysis.baseline])]
    for target in everyone:
        if isinstance(target, LearnedTarget) and _run_of(target, runs) is None and _was_learned_from(data, target):
            if (run := _repeated(data, prepared, target, analysis, progress)) is None:
                return [Evaluation([Concern.NOT_REPEATED]) for _ in policies]
            analysis = analysis if runs else replace(analysis, seed=target.provenance.learn_keywords["seed"])
            runs = runs | {target: run}
    if not runs or not all(run.problem for run in runs.values()):
        return analysis.score(prepared, policies, progress)
    recognised = [None if _run_of(one, runs) else one.training_episodes(prepared) for one in everyone]
    found = list(filter(None, recognised))
    if any(one.more_are_hidden for one in found):
        return [Evaluation([Concern.HIDDEN_OVERLAP]) for _ in policies]
    if not len(fresh := _chose_nothing(list(runs.values()), without(prepared, found))):
        return [Evaluation([Concern.NO_EPISODES_LEFT]) for _ in policies]
    scorer, evaluations = _scored_by_runs(runs, everyone, fresh, analysis, progress)
    return analysis.against_baseline(everyone, evaluations, recognised, scorer)[: len(policies)]


def _run_of(policy: TargetPolicy, runs: dict[TargetPolicy, Run]) -> Run | None:
    """A user's function need not be hashable."""
    return runs.get(policy) if isinstance(policy, LearnedTarget) else None


def _was_learned_from(data: Dataset, target: LearnedTarget) -> bool:
    return target.provenance.learn_keywords is not None and target.provenance.is_of(data, target.policy.row_schema)


def _repeated(
    data: Dataset, prepared: Dataset, target: LearnedTarget, analysis: Analysis, progress: Progress
) -> Run | None:
    """Return `learn`'s run, or None if it gives another policy now. Folds of that one would say nothing of this."""
    keywords = target.provenance.learn_keywords
    try:
        settings = Analysis.of(data, gamma=target.provenance.gamma, level=analysis.level, seed=keywords.pop("seed"))
        recipe = Recipe(**keywords)
    except (TypeError, KeyError, InputError):  # Another release may have other keywords.
        return None
    run = learn_and_score(prepared, recipe, settings, progress)
    saved = target.probabilities_at(data.first)
    again = LearnedTarget(run.learned.policy).probabilities_at(data.first)
    return run if np.array_equal(saved.probabilities, again.probabilities) else None


def _chose_nothing(runs: list[Run], data: Dataset) -> Ints:
    """Return the fingerprints of the episodes that all runs may score. Folds may score every one."""
    fresh = data.fingerprints
    first = runs[0].test
    for run in (run for run in runs if run.test.parts):
        fresh = fresh[np.isin(fresh, run.test.fingerprints)]
        if run.test.transitions != first.transitions:  # A counted row may lie on both sides of another split.
            fresh = fresh[~np.isin(fresh, run.train.fingerprints)]
    return fresh


def _scored_by_runs(
    runs: dict[TargetPolicy, Run], everyone: list[TargetPolicy], fresh: Ints, analysis: Analysis, progress: Progress
) -> tuple[Scorer, list[Evaluation]]:
    """Where nothing differs from the first run, its policy gets `learn`'s very answer."""
    leader, first = next(iter(runs.items()))
    assert first.problem and first.estimate and leader.provenance
    structure = first.problem.structure
    data = structure.data
    for policy in everyone:
        data = data if policy == leader else policy.with_what_it_reads(data)
    if not np.isin(data.fingerprints, fresh).all():
        data = data.select([np.isin(part.fingerprints, fresh) for part in data.parts])
    if data is not structure.data or analysis.gamma != leader.provenance.gamma:
        structure = LogStructure(data, analysis.gamma, analysis.stream("structure"), models=bool(structure.model))
    scorer = analysis.scorer(structure)
    is_as_learned = structure is first.problem.structure and analysis.estimator == "auto"
    evaluations = []
    for done, policy in enumerate(everyone):
        progress("scoring", done, len(everyone))
        run = _run_of(policy, runs)
        if run is first and is_as_learned:
            evaluations.append(scorer.judge(first.problem, first.estimate))
        else:
            evaluations.append(scorer.score(policy if run is None else _stand_in(policy, run, structure)))
    return scorer, evaluations


def _stand_in(policy: TargetPolicy, run: Run, structure: LogStructure) -> TargetPolicy:
    """Return what scores a policy on its own log: its folds' policies, or itself on a held-out part."""
    assert run.problem
    folds = run.problem.policy
    if not isinstance(folds, CrossFitted):
        return policy
    log = run.problem.structure.log
    if log.schema.observed != structure.log.schema.observed:
        folds = replace(folds, support=None)
    is_scored = np.isin(log.fingerprints, structure.log.fingerprints)
    return folds if is_scored.all() else folds.at(is_scored[log.point_episode])
