"""What a given policy is worth, from a log of other decisions."""

from typing import Any

from bellfit.base.cluster import connected
from bellfit.base.errors import InputError
from bellfit.base.kernels import repeatable
from bellfit.base.progress import Progress, silent
from bellfit.batch.prepare import prepare
from bellfit.logs.read import as_dataset
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.verdict import Concern
from bellfit.policies.targets import TargetAction, TargetProbs, as_target
from bellfit.workflows.analysis import Analysis
from bellfit.workflows.reading import read_for
from bellfit.workflows.result import Result


@repeatable()
def evaluate(
    log: Any,
    policy: Any = None,
    *,
    target_action: str | None = None,
    target_probs: str | None = None,
    gamma: float | None = None,
    estimator: str = "auto",
    level: float = 0.95,
    seed: int = 0,
    cluster: Any = None,
    progress: Progress = silent,
) -> Result:
    """Score a policy on the episodes that took no part in choosing it.

    Give one of: `policy`, a bellfit policy or a function from a Polars frame of states to labels (or to a dict from
    labels to probabilities); `target_action`, a column of labels; `target_probs`, the prefix of one column an action.
    `estimator` is auto, table, lstd, rollout or importance, and `level` the intervals' confidence. `cluster` is as for
    `learn`.
    """
    policy = named_policy(policy, target_action, target_probs)
    target = as_target(policy)
    with connected(cluster) as workers:
        data = as_dataset(read_for(log, [target]), workers, progress)
        analysis = Analysis.of(data, gamma=gamma, level=level, seed=seed, estimator=estimator)
        test = target.without_training_episodes(prepare(data))
        evaluation = analysis.score(test, target, progress) if test.parts else Evaluation([Concern.NO_EPISODES_LEFT])
        return Result.of(data, analysis, policy, evaluation)


def named_policy(policy: Any, target_action: str | None, target_probs: str | None) -> Any:
    if sum(form is not None for form in (policy, target_action, target_probs)) != 1:
        raise InputError("Name the policy in exactly one way: a policy, a target action column, or a target prefix.")
    if target_action is not None:
        return TargetAction(target_action)
    return policy if target_probs is None else TargetProbs(target_probs)
