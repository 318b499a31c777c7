"""The main job: from a log to a policy, an interval for its value, and a verdict."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bellfit.base.cluster import connected
from bellfit.base.errors import InputError
from bellfit.base.kernels import repeatable
from bellfit.base.progress import Progress, silent
from bellfit.batch.prepare import prepare
from bellfit.learning.learner import Learned
from bellfit.learning.recipe import Recipe
from bellfit.logs.read import as_dataset
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.verdict import Concern
from bellfit.policies.coarsening import coarsened
from bellfit.policies.training import stamped
from bellfit.report.untried import untried_gain
from bellfit.workflows.analysis import Analysis
from bellfit.workflows.learned import guarded, learned_result
from bellfit.workflows.learning_run import learn_and_score
from bellfit.workflows.outcomes import learned_outcomes
from bellfit.workflows.reading import read_for
from bellfit.workflows.result import Result


@repeatable()
def learn(
    log: Any,
    *,
    gamma: float | None = None,
    method: Any = "auto",
    depth: int | None = None,
    history: bool = True,
    limits: Mapping[str, float] | None = None,
    shares: Mapping[Any, float] | None = None,
    baseline: Any = None,
    confounding: float = 1.0,
    by: str | None = None,
    level: float = 0.95,
    seed: int = 0,
    cluster: Any = None,
    progress: Progress = silent,
) -> Result:
    """Fit a policy on the whole log, and score it by folds. A large log holds a part out for that.

    `method` is auto, table, linear, forest, network or tree, or a function class or a scikit-learn regressor. `depth`
    limits a tree. With `history=False` the policy reads the row alone. `baseline` is as for `evaluate`. `gamma` is 0.99
    by default, and 1 for a log with a horizon. `cluster` is a Dask client, a scheduler's address or "local", and does
    not change the result. With `confounding`, it seeks the best worst case. That and `by` are as for `evaluate`.

    `limits` bounds the values of outcome columns, and `shares` each named action's share of the decisions.
    """
    recipe = Recipe(method, depth, history, limits=_pairs("limits", limits), shares=_pairs("shares", shares))
    with connected(cluster) as workers:
        data = as_dataset(read_for(log, [], **({"outcomes": list(limits)} if limits else {})), workers, progress)
        analysis = Analysis.of(
            data, gamma=gamma, level=level, seed=seed, baseline=baseline, confounding=confounding, by=by
        )
        recipe = guarded(recipe, analysis)
        prepared = prepare(data)
        run = learn_and_score(prepared, recipe, analysis, progress)
        data = replace(data, notes=(*data.notes, *untried_gain(run.learned.policy, run.train.first)))
        policy = coarsened(run.learned.policy, run.train.first, analysis.stream("coarsening"))
        policy = stamped(policy, data, run.train, run.test, analysis.gamma, recipe.keywords(seed))
        learned = Learned(policy, run.learned.trials, spending=run.learned.spending)
        if run.problem is None or run.estimate is None:
            result = Result.of(data, analysis, policy, Evaluation([Concern.TOO_FEW_TO_SPLIT]), learned)
        else:
            result = learned_result(data, prepared, analysis, learned, run, progress)
        outcomes, statuses = learned_outcomes(result.evaluation, data.summary.outcome_names, learned.spending, analysis)
        return replace(result, outcomes=outcomes, limits=statuses, recipe=recipe)


def _pairs(keyword: str, given: Mapping[Any, float] | None) -> tuple[tuple[Any, float], ...]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{keyword} is {given!r}. Give a dict from names to numbers.")
    return tuple((given or {}).items())
