"""What a given policy is worth, from a log of other decisions."""

from dataclasses import replace
from typing import Any

from bellfit.base.cluster import connected
from bellfit.base.errors import InputError
from bellfit.base.kernels import repeatable
from bellfit.base.progress import Progress, silent
from bellfit.batch.prepare import prepare
from bellfit.logs.read import as_dataset
from bellfit.policies.targets import TargetAction, TargetProbs, as_target
from bellfit.workflows.analysis import Analysis, as_baseline
from bellfit.workflows.cross_fitting import Train, cross_fit
from bellfit.workflows.outcomes import outcomes_of
from bellfit.workflows.reading import read_for
from bellfit.workflows.result import Result
from bellfit.workflows.saved import discount_of, scored


@repeatable()
def evaluate(
    log: Any,
    policy: Any = None,
    *,
    target_action: str | None = None,
    target_probs: str | None = None,
    fit: Train | None = None,
    baseline: Any = None,
    gamma: float | None = None,
    estimator: str = "auto",
    level: float = 0.95,
    confounding: float = 1.0,
    by: str | None = None,
    placebo: str | None = None,
    seed: int = 0,
    cluster: Any = None,
    progress: Progress = silent,
) -> Result:
    """Score a policy on the episodes that took no part in choosing it.

    On the very log that `learn` took a policy from, this repeats its folds. A learned policy's discount is the default.

    Give one of: `policy`, a bellfit policy or a function from a Polars frame of states to labels (or to a dict from
    labels to probabilities); `target_action`, a column of labels; `target_probs`, the prefix of one column an action;
    `fit`, a function from a frame of training rows to a policy, which is then cross-fitted.

    `baseline` is another policy, an action's label or a policy file, and by default the logged behaviour. `estimator`
    is auto, table, lstd, rollout or importance, and `level` the intervals' confidence. `cluster` is as for `learn`.

    With `confounding`, the intervals allow for a hidden cause that changes an action's odds by up to that factor. `by`
    names a column whose subgroups each get their gain. `placebo` names one outside the state that was fixed before the
    action, on which the policy must show no effect.
    """
    if fit is not None and any(form is not None for form in (policy, target_action, target_probs)):
        raise InputError("fit= trains the policy, so name none beside it.")
    policy = named_policy(policy, target_action, target_probs) if fit is None else None
    targets = [as_target(policy)] if fit is None else []
    baseline = as_baseline(baseline)
    everyone = [*targets, *filter(None, [baseline])]
    with connected(cluster) as workers:
        hidden = {} if placebo is None else {"ignore": [placebo]}
        data = as_dataset(read_for(log, everyone, **hidden), workers, progress)
        questions: dict[str, Any] = {"baseline": baseline, "confounding": confounding, "by": by, "placebo": placebo}
        gamma = discount_of(everyone, data, gamma)
        analysis = Analysis.of(data, gamma=gamma, level=level, seed=seed, estimator=estimator, **questions)
        if fit is not None:
            fitted = cross_fit(data, prepare(data), fit, analysis, progress)
            policy = fitted.policy
            evaluation = fitted.evaluation
        else:
            (evaluation,) = scored(data, targets, analysis, progress)
        (outcomes,) = outcomes_of([evaluation], data.summary.outcome_names, analysis)
        return replace(Result.of(data, analysis, policy, evaluation), outcomes=outcomes)


def named_policy(policy: Any, target_action: str | None, target_probs: str | None) -> Any:
    if sum(form is not None for form in (policy, target_action, target_probs)) != 1:
        raise InputError("Name the policy in exactly one way: a policy, a target action column, or a target prefix.")
    if target_action is not None:
        return TargetAction(target_action)
    return policy if target_probs is None else TargetProbs(target_probs)
