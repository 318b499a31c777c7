"""What the files of learned policies bring to `evaluate` and `compare`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bellfit.base.errors import InputError
from bellfit.base.progress import Progress
from bellfit.batch.prepare import prepare
from bellfit.learning.recipe import Recipe
from bellfit.logs.dataset import Dataset
from bellfit.ope.evaluation import Evaluation, against
from bellfit.ope.problem import Problem
from bellfit.ope.structure import LogStructure
from bellfit.ope.verdict import Concern
from bellfit.policies.cross_fitted import CrossFitted
from bellfit.policies.targets import LearnedTarget, TargetPolicy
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
    everyone = [*policies, *filter(None, [analysis.baseline])]
    own = {one.policy: one for one in everyone if isinstance(one, LearnedTarget) and _was_learned_from(data, one)}
    prepared = prepare(data)
    runs = []
    for target in own.values():
        if (run := _repeated(data, prepared, target, analysis, progress)) is None:
            return [Evaluation([Concern.NOT_REPEATED]) for _ in policies]
        runs.append((target, run))
    others = [one for one in everyone if one not in own.values()]
    if not runs or not _score_together([run for _, run in runs], others, prepared):
        return analysis.score(prepared, policies, progress)
    evaluations = _scored_by_runs(runs, everyone, analysis, progress)
    return evaluations if analysis.baseline is None else [against(one, evaluations[-1]) for one in evaluations[:-1]]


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


def _score_together(runs: list[Run], others: list[TargetPolicy], data: Dataset) -> bool:
    """Whether all runs score on the same episodes, and none of those chose another of the policies."""
    held_out = runs[0].test.fingerprints
    if not all(run.problem and np.array_equal(run.test.fingerprints, held_out) for run in runs):
        return False
    is_scored = np.isin(data.fingerprints, held_out) | (not len(held_out))
    found = filter(None, (other.training_episodes(data) for other in others))
    return not any(one.more_are_hidden or np.concatenate(one.episodes)[is_scored].any() for one in found)


def _scored_by_runs(
    runs: list[tuple[LearnedTarget, Run]], everyone: list[TargetPolicy], analysis: Analysis, progress: Progress
) -> list[Evaluation]:
    """The first run's seed and structure serve all, so that its policy gets `learn`'s very answer."""
    leader, first = runs[0]
    assert first.problem and first.estimate
    analysis = replace(analysis, seed=leader.provenance.learn_keywords["seed"])
    structure = first.problem.structure
    data = structure.data
    for policy in everyone:
        data = data if policy == leader else policy.with_what_it_reads(data)
    if data is not structure.data or analysis.gamma != leader.provenance.gamma:
        structure = LogStructure(data, analysis.gamma, analysis.stream("structure"), models=bool(structure.model))
    scorer = analysis.scorer(structure)
    is_as_learned = structure is first.problem.structure and analysis.estimator == "auto"
    evaluations = []
    for done, policy in enumerate(everyone):
        progress("scoring", done, len(everyone))
        problem = next((run.problem for target, run in runs if target == policy), None)
        if problem is first.problem and is_as_learned:
            evaluations.append(scorer.judge(first.problem, first.estimate))
        else:
            evaluations.append(scorer.score(policy if problem is None else _stand_in(policy, problem, structure)))
    return evaluations


def _stand_in(policy: TargetPolicy, problem: Problem, structure: LogStructure) -> TargetPolicy:
    """Return what scores a policy on its own log: its folds' policies, or itself on a held-out part."""
    if not isinstance(problem.policy, CrossFitted):
        return policy
    has_same_columns = problem.structure.log.schema.observed == structure.log.schema.observed
    return problem.policy if has_same_columns else replace(problem.policy, support=None)
