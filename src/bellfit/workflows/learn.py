"""The main job: from a log to a policy, an interval for its value, and a verdict."""

from dataclasses import replace
from typing import Any

from bellfit.base.cluster import connected
from bellfit.base.kernels import repeatable
from bellfit.base.progress import Progress, silent
from bellfit.batch.prepare import prepare
from bellfit.learning.candidates import candidates_for
from bellfit.learning.deconfounding import for_learning
from bellfit.learning.holdout import train_and_test
from bellfit.learning.selection import Stacked
from bellfit.logs.read import as_dataset
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.problem import Problem
from bellfit.ope.verdict import Concern
from bellfit.policies.targets import LearnedTarget
from bellfit.policies.training import stamped
from bellfit.workflows.analysis import Analysis
from bellfit.workflows.learned import learned_result
from bellfit.workflows.result import Result


@repeatable()
def learn(
    log: Any,
    *,
    gamma: float | None = None,
    method: Any = "auto",
    baseline: Any = None,
    level: float = 0.95,
    seed: int = 0,
    cluster: Any = None,
    progress: Progress = silent,
) -> Result:
    """Choose a policy on most of the episodes, and score it on the rest.

    `method` is auto, table, linear, forest or network, or a function class or a scikit-learn regressor. `gamma` is 0.99
    by default, and 1 for a log with a horizon. `cluster` is a Dask client, a scheduler's address or "local", and does
    not change the result.
    """
    learner = Stacked(candidates_for(method))
    with connected(cluster) as workers:
        data = as_dataset(log, workers, progress)
        analysis = Analysis.of(data, gamma=gamma, level=level, seed=seed, baseline=baseline)
        train, test = train_and_test(prepare(data), analysis.stream("split"))
        learned = learner.fit(for_learning(train), analysis.gamma, analysis.stream("learning"), progress)
        policy = stamped(learned.policy, data, train, test, analysis.gamma, None)
        if not test.parts:
            return Result.of(data, analysis, policy, Evaluation([Concern.TOO_FEW_TO_SPLIT]), learned)
        progress("scoring", 0, 1)
        problem = Problem(analysis.structure(test), LearnedTarget(policy))
        estimate = analysis.scorer(problem.structure).estimate(problem)
        return learned_result(data, analysis, replace(learned, policy=policy), problem, estimate, progress)
