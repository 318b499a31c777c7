"""The reasons for a verdict, in the user's own columns and labels."""

import numpy as np

from bellfit.logs.summary import Summary
from bellfit.ope.estimate import Estimate
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.gaps import Gaps
from bellfit.ope.interval import Uncertainty
from bellfit.ope.problem import Problem
from bellfit.ope.verdict import Concern, approximation_bias
from bellfit.report import wording
from bellfit.report.wording import counted, number, percent

_MAX_LABELS = 5


def reasons(evaluation: Evaluation, summary: Summary) -> list[str]:
    """`summary` is of the whole log."""
    problem = evaluation.problem
    estimate = evaluation.estimate
    if problem is None or estimate is None:
        return [_unscored(concern, summary) for concern in evaluation.concerns]
    return [sentence for concern in evaluation.concerns for sentence in _sentences(concern, problem, estimate)]


def _unit(summary: Summary) -> str:
    return "episode" if summary.groups == summary.episodes else "group"


def _unscored(concern: Concern, summary: Summary) -> str:
    if concern is Concern.NO_EPISODES_LEFT:
        return "Every episode of this log took part in choosing the policy, so none can score it. Use another log."
    if concern is Concern.HIDDEN_OVERLAP:
        return (
            "This log holds episodes that took part in choosing the policy, and they cannot be told from the others. "
            "Give them their original labels and first states, or use a log of later episodes only."
        )
    if concern is Concern.NOT_REPEATED:
        return (
            "This is the log that chose the policy, and learning from it again gives another policy, so its folds "
            "cannot be repeated. Read it with the same options and order of rows as for `learn`, or use another log."
        )
    return (
        f"The log has {counted(summary.groups, _unit(summary))}, too few to cut into folds. All of it chose the "
        "policy, so none is left to score it."
    )


def _sentences(concern: Concern, problem: Problem, estimate: Estimate) -> list[str]:
    summary = problem.data.summary
    carriers = counted(max(1, round(estimate.effective_episodes)), _unit(summary))
    few = f"The estimate rests on about {carriers}, of the {summary.groups:,} scored"
    match concern:
        case Concern.UNADJUSTED:
            worst = next(one for one in estimate.confounders if one.is_severe)
            return [
                f"`{worst.name}` goes with both the action and the reward, and has too few rows a value to adjust for. "
                "Add columns that say how its values differ, or log more rows of each."
            ]
        case Concern.POOLED_LEVELS:
            worst = max(estimate.confounders, key=lambda one: one.bias)
            return [
                f"`{worst.name}` may go with both the action and the reward, and its values are too many or too rare "
                f"to adjust for. The interval allows for a bias of {number(estimate.bias_terms['confounding'])}."
            ]
        case Concern.DRIFT:
            size = number(Uncertainty.of(estimate, problem.structure.bounds).drift)
            return [f"The later part of the record differs from the earlier. The interval is widened by {size}."]
        case Concern.LARGE_GAPS:
            return [*_gap_reasons(estimate.gaps, problem), *_worst_case(estimate, problem)]
        case Concern.GAPS:
            return _gap_reasons(estimate.gaps, problem)
        case Concern.TOO_FEW_EPISODES:
            return [f"{few}, which is too few to measure its noise."]
        case Concern.FEW_EPISODES:
            return [f"{few}, so one more could move it much."]
        case Concern.UNSTABLE:
            ending = ", or it may never end an episode" if problem.structure.bounds.open_ended else ""
            return [
                f"No fit of this policy's value is stable: it leads to states that the log shows too rarely{ending}."
            ]
        case Concern.NOISE_BEYOND_RANGE:
            return ["The log's noise is larger than the whole range of values that its rewards can add up to."]
        case Concern.APPROXIMATION:
            size = number(approximation_bias(estimate))
            return [f"Fits of different fineness disagree by up to {size}, and the interval is widened to cover that."]
        case Concern.DISAGREEMENT:
            return [
                "The estimate that uses the logged propensities is further off than noise explains. Either they are "
                "wrong, or something outside the state columns drove the choices. The interval covers both."
            ]
        case Concern.MEMORISING:
            return [
                "The policy agrees with the logged action just where that was lucky, as a model that was fitted to "
                "this log would. The estimate leaves that out, and the interval covers both. Score the policy on "
                "other rows, or give `evaluate` the function that fits it, as `fit=`."
            ]
        case Concern.POSSIBLE_OVERLAP:
            return [
                "Episodes here are too much alike to tell whether some of them chose the policy, under other numbers. "
                f"That could flatter it by up to {number(estimate.bias_terms['overlap'])}, and the interval covers "
                "that. If all of them are new, score the policy as a plain function of the states."
            ]
        case Concern.MEMORY:
            return [
                "An episode's past matters in a way that the state columns and the summaries of it do not capture for "
                "this policy. The interval is widened by "
                f"{number(estimate.bias_terms['memory'])}."
            ]
        case Concern.CONSTANT_REWARD:
            reward = summary.rewards[0]
            return [f"Every reward in the log is {reward:g} and no episode ends, so no policy can look different."]
        case _:
            return ["The log does not show where its own behaviour leads, so there is nothing to compare with."]


def _worst_case(estimate: Estimate, problem: Problem) -> list[str]:
    bounds = problem.structure.bounds
    gaps = estimate.gaps
    if not (bounds.certain and bounds.span and gaps.chance >= gaps.share / 2):
        return []
    ends = np.array([bounds.low, bounds.high])
    low, high = np.clip(estimate.value - gaps.assumed + gaps.chance * ends, *ends)
    return [
        "Even if rewards there stay within what the log shows, the value may be anywhere from about "
        f"{number(low, (high - low) / 5)} to {number(high, (high - low) / 5)}."
    ]


def _gap_reasons(gaps: Gaps, problem: Problem) -> list[str]:
    schema = problem.data.summary.schema
    sentences = []
    for hole in gaps.holes:
        if hole.share < 0.1 * gaps.holes[0].share or (hole.share < 0.01 and gaps.share > 10 * hole.share):
            continue
        time = f"{percent(hole.share)} of its time"
        if hole.action is None:
            names = " or ".join(f"`{label}`" for label in problem.first.unlogged[:_MAX_LABELS])
            what = f"{names}, which the log never takes" if names else "an action that is ruled out"
            sentences.append(f"The policy takes {what}, for {time}.")
        elif hole.place < 0 or gaps.places is None:
            sentences.append(f"The policy spends {time} in states where the log stops, and never shows what follows.")
        else:
            where = wording.where(schema, gaps.places, hole.place)
            sentences.append(
                f"`{schema.actions[hole.action]}` is never taken {where}, and the policy spends {time} there."
            )
    if (edge := gaps.edge) is not None:
        sentences.append(
            f"`{schema.actions[edge.action]}` is never taken when `{schema.columns[edge.column].name}` is "
            f"{'above' if edge.above else 'below'} {wording.cell(schema, edge.column, edge.limit)}, and the policy "
            "goes there."
        )
    if gaps.exit_chance:
        chance = percent(gaps.exit_chance)
        sentences.append(f"The policy has a {chance} chance of a state or a choice unlike any logged one.")
    elif gaps.share > 2 * sum(hole.share for hole in gaps.holes):
        share = percent(gaps.share)
        sentences.append(f"The policy spends {share} of its time, in all, on choices that the log never shows.")
    return list(dict.fromkeys(sentences))
