"""The answer for a policy that was just learned, from its finished estimate."""

from dataclasses import replace

import numpy as np

from bellfit.approx.decision_tree import Leaf
from bellfit.base.progress import Progress
from bellfit.learning.learner import Learned, Trial
from bellfit.learning.recipe import Recipe
from bellfit.logs.dataset import Dataset
from bellfit.ope.constants import constants_beside
from bellfit.ope.estimate import Estimate
from bellfit.ope.evaluation import Evaluation, act_alike, against
from bellfit.ope.problem import Problem
from bellfit.ope.sensitivity import allowing_for
from bellfit.policies.policy import Policy
from bellfit.policies.rules import Always
from bellfit.policies.targets import LearnedTarget, TargetPolicy
from bellfit.report import answer
from bellfit.workflows.analysis import Analysis
from bellfit.workflows.portrait import response_of
from bellfit.workflows.result import Result


def guarded(recipe: Recipe, analysis: Analysis) -> Recipe:
    """Let the learner allow for the hidden cause that the intervals do."""
    if analysis.confounding == 1:
        return recipe
    label = analysis.baseline.label if isinstance(analysis.baseline, Always) else None
    return replace(recipe, confounding=analysis.confounding, baseline=label)


def learned_result(
    data: Dataset, analysis: Analysis, learned: Learned, problem: Problem, estimate: Estimate, progress: Progress
) -> Result:
    """Set it against the baseline and each constant action, which are scored on the same groups.

    Under a hidden cause, the baseline itself is returned unless the policy safely beats it.
    """
    scorer = analysis.scorer(problem.structure)
    progress("comparing", 0, 2)
    evaluation = scorer.judge(problem, estimate)
    if analysis.baseline is not None:
        baseline = scorer.score(analysis.baseline)
        evaluation = against(evaluation, baseline)
        if _is_unsafe(evaluation, analysis) and (kept := _as_policy(analysis.baseline, learned.policy)):
            learned = Learned(kept, [Trial("baseline", "the baseline, which nothing safely beats", 1.0)])
            evaluation = against(baseline, baseline)
        elif baseline.problem and _does_the_same(learned.policy, baseline.problem):
            evaluation = against(baseline, baseline)  # The folds' policies may differ from it, but this one does not.
        found = analysis.baseline.training_episodes(data)
        if found and (found.more_are_hidden or any(own.any() for own in found.episodes)):
            data = replace(data, notes=(*data.notes, answer.BASELINE_KNOWS_THE_LOG))
    progress("comparing", 1, 2)
    if learned.spending:  # A constant takes no account of a limit, so it is no fair rival.
        return Result.of(data, analysis, learned.policy, evaluation, learned)
    only_action = _only_action(learned.policy)
    constants = constants_beside(
        evaluation, scorer, analysis.confounding, only_action, _favourite(evaluation, analysis)
    )
    return Result.of(data, analysis, learned.policy, evaluation, learned, constants)


def _favourite(evaluation: Evaluation, analysis: Analysis) -> int | None:
    """Guess the best single amount: the peak of the response, or over many steps the policy's median."""
    assert evaluation.problem is not None
    log = evaluation.problem.structure.log
    if not log.schema.amounts:
        return None
    if log.terminated.all() and (response := response_of(evaluation, analysis.level)):
        return int(np.abs(np.array(log.actions, float) - response.peak).argmin())
    use = evaluation.problem.first.probabilities.sum(axis=0).cumsum()
    return int(np.searchsorted(use, use[-1] / 2))


def _is_unsafe(evaluation: Evaluation, analysis: Analysis) -> bool:
    strength = analysis.confounding
    return strength > 1 and allowing_for(evaluation, strength, analysis.level).recommendation != "adopt"


def _only_action(policy: Policy) -> int | None:
    return policy.function.ranking[0] if isinstance(policy.function, Leaf) else None


def _does_the_same(policy: Policy, baseline: Problem) -> bool:
    return policy.history is None and act_alike(Problem(baseline.structure, LearnedTarget(policy)), baseline)


def _as_policy(baseline: TargetPolicy, learned: Policy) -> Policy | None:
    """A rule or a function cannot be saved as a policy file."""
    if isinstance(baseline, LearnedTarget):
        return baseline.policy
    if not isinstance(baseline, Always) or (code := int(learned.schema.action_codes([baseline.label])[0])) < 0:
        return None
    ranking = sorted(range(len(learned.actions)), key=lambda action: action != code)
    values = learned.values or learned.function
    return Policy(learned.schema, Leaf(tuple(ranking)), history=learned.history, values=values, layout=learned.layout)
