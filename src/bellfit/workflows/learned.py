"""The answer for a policy that was just learned, from its finished estimate."""

from dataclasses import replace

import numpy as np

from bellfit.approx.decision_tree import Leaf
from bellfit.base.progress import Progress, silent
from bellfit.learning.learner import Learned, Trial
from bellfit.learning.recipe import Recipe
from bellfit.logs.dataset import Dataset
from bellfit.ope.constants import constants_beside
from bellfit.ope.evaluation import Evaluation, act_alike, against
from bellfit.ope.problem import Problem
from bellfit.ope.sensitivity import allowing_for
from bellfit.ope.structure import LogStructure
from bellfit.ope.verdict import Concern
from bellfit.policies.coarsening import coarsened
from bellfit.policies.policy import Policy
from bellfit.policies.rules import Always
from bellfit.policies.targets import LearnedTarget, TargetPolicy
from bellfit.workflows.analysis import Analysis
from bellfit.workflows.learning_run import Run
from bellfit.workflows.portrait import response_of
from bellfit.workflows.result import Result
from bellfit.workflows.saved import scored_beside


def guarded(recipe: Recipe, analysis: Analysis) -> Recipe:
    """Let the learner allow for the hidden cause that the intervals do."""
    if analysis.confounding == 1:
        return recipe
    label = analysis.baseline.label if isinstance(analysis.baseline, Always) else None
    return replace(recipe, confounding=analysis.confounding, baseline=label)


def learned_result(
    data: Dataset, prepared: Dataset, analysis: Analysis, learned: Learned, run: Run, progress: Progress
) -> Result:
    """Set it against the baseline and each constant action, which are scored on the same groups.

    Under a hidden cause, the baseline itself is returned unless the policy safely beats it.
    """
    assert run.problem and run.estimate
    scorer = analysis.scorer(run.problem.structure)
    progress("comparing", 0, 2)
    evaluation = scorer.judge(run.problem, run.estimate)
    if analysis.baseline is not None:
        target = LearnedTarget(learned.policy)
        (paired,) = scored_beside({target: run}, data, prepared, [target], analysis, silent)
        evaluation = _with_a_value(paired, evaluation)
        baseline = evaluation.baseline
        assert baseline and evaluation.problem
        scorer = analysis.scorer(evaluation.problem.structure)
        if _is_unsafe(evaluation, analysis) and (kept := _as_policy(analysis.baseline, learned.policy)):
            if isinstance(analysis.baseline, Always):
                kept = coarsened(kept, run.train.first, analysis.stream("coarsening"))
            learned = Learned(kept, [Trial("baseline", "the baseline, which nothing safely beats", 1.0)])
            evaluation = against(baseline, baseline)
        elif baseline.problem and _does_the_same(learned.policy, analysis.baseline, baseline.problem.structure):
            evaluation = against(baseline, baseline)  # The folds' policies may differ from it, but this one does not.
    progress("comparing", 1, 2)
    if learned.spending or not evaluation.problem:  # A constant takes no account of a limit, so it is no fair rival.
        return Result.of(data, analysis, learned.policy, evaluation, learned)
    only_action = _only_action(learned.policy)
    constants = constants_beside(
        evaluation, scorer, analysis.confounding, only_action, _favourite(evaluation, analysis)
    )
    return Result.of(data, analysis, learned.policy, evaluation, learned, constants)


def _with_a_value(paired: Evaluation, alone: Evaluation) -> Evaluation:
    """Where the baseline leaves too few episodes, the policy keeps its value, and only the comparison is lost."""
    if paired.problem is None:
        return against(alone, paired)
    if paired.episodes < alone.episodes and paired.value.estimate is None:
        return against(alone, Evaluation([Concern.NO_EPISODES_LEFT]))
    return paired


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


def _does_the_same(policy: Policy, baseline: TargetPolicy, structure: LogStructure) -> bool:
    return policy.history is None and act_alike(Problem(structure, LearnedTarget(policy)), Problem(structure, baseline))


def _as_policy(baseline: TargetPolicy, learned: Policy) -> Policy | None:
    """A rule or a function cannot be saved as a policy file."""
    if isinstance(baseline, LearnedTarget):
        return baseline.policy
    if not isinstance(baseline, Always) or (code := int(learned.schema.action_codes([baseline.label])[0])) < 0:
        return None
    ranking = sorted(range(len(learned.actions)), key=lambda action: action != code)
    values = learned.values or learned.function
    return Policy(learned.schema, Leaf(tuple(ranking)), history=learned.history, values=values, layout=learned.layout)
