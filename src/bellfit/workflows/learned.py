"""The answer for a policy that was just learned, from its finished estimate."""

from bellfit.base.progress import Progress
from bellfit.learning.learner import Learned
from bellfit.logs.dataset import Dataset
from bellfit.ope.constants import constants_beside
from bellfit.ope.estimate import Estimate
from bellfit.ope.evaluation import against
from bellfit.ope.problem import Problem
from bellfit.workflows.analysis import Analysis
from bellfit.workflows.result import Result


def learned_result(
    data: Dataset, analysis: Analysis, learned: Learned, problem: Problem, estimate: Estimate, progress: Progress
) -> Result:
    """Set it against the baseline and each constant action, which are scored on the same groups."""
    scorer = analysis.scorer(problem.structure)
    progress("comparing", 0, 2)
    evaluation = scorer.judge(problem, estimate)
    if analysis.baseline is not None:
        evaluation = against(evaluation, scorer.score(analysis.baseline))
    progress("comparing", 1, 2)
    constants = constants_beside(evaluation, scorer, analysis.confounding)
    return Result.of(data, analysis, learned.policy, evaluation, learned, constants)
