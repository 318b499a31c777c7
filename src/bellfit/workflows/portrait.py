"""What the report shows of a result's policy: its rules, and for amounts the response."""

from typing import Any

import numpy as np

from bellfit.approx.decision_tree import DecisionTree
from bellfit.diagnostics.response import Response, response_to_amount
from bellfit.diagnostics.summaries import some_rows
from bellfit.learning.memory import with_history
from bellfit.logs.log import Log
from bellfit.ope.evaluation import Evaluation
from bellfit.policies.policy import Policy
from bellfit.policies.targets import as_target
from bellfit.report.amounts import response_plot
from bellfit.report.answer import Names
from bellfit.report.policy_summary import summarise_policy


def response_of(evaluation: Evaluation, level: float) -> Response | None:
    """Over many steps the response rests on the policy's value, so there it needs one that the log supports."""
    problem = evaluation.problem
    if problem is None or evaluation.estimate is None or problem.structure.log.amount is None:
        return None
    log = problem.structure.log
    if not log.discounts(problem.gamma).any():
        return response_to_amount(log, np.zeros(len(log.states)), problem.gamma, level)
    if evaluation.value.estimate is None or not evaluation.estimate.nuisances:
        return None
    return response_to_amount(log, problem.data.fetch(evaluation.estimate.nuisances[0]).v, problem.gamma, level)


def portrait(policy: Any, log: Log, response: Response | None, names: Names) -> dict[str, Any]:
    """Return the page's `portrait`, `sql` and `response_plot`."""
    points = log.point[some_rows(log.transitions, len(log.schema.columns))]
    probabilities = as_target(policy).probabilities_at(log).probabilities[points]
    tree = sql = None
    if isinstance(policy, Policy):
        if isinstance(policy.function, DecisionTree):
            sql = policy.to_sql()
        # A policy from another log numbers its columns and its labels in its own way.
        if policy.row_schema.columns == log.schema.columns and policy.actions == list(log.actions):
            log = log if policy.history is None else with_history(policy.history, True, log)
            tree = policy.function if isinstance(policy.function, DecisionTree) else None
    plot = None
    if response is not None:
        chosen = probabilities[probabilities.any(axis=1)] @ np.array(log.actions, float)
        plot = response_plot(response, chosen, names)
    summary = summarise_policy(log.schema, log.states[points], log.taken[points], probabilities, tree)
    return {"portrait": summary, "sql": sql, "response_plot": plot}
