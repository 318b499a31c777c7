"""The other outcomes of policies that were just scored, and how a learned one stands with its limits."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

from bellfit.learning.accounts import ROUNDING, Account, Check, Spending
from bellfit.learning.limits import OutcomeLimit
from bellfit.logs.log import Log
from bellfit.ope.choice import Automatic
from bellfit.ope.evaluation import Evaluation, against, together
from bellfit.ope.interval import Interval
from bellfit.ope.problem import Problem
from bellfit.ope.sensitivity import allowing_for
from bellfit.ope.verdict import Verdict
from bellfit.report.budget import LimitStatus
from bellfit.workflows.analysis import Analysis

_ZERO = Interval(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Outcome:
    """Discounted as the reward is."""

    value: Interval
    baseline_value: Interval
    improvement: Interval  # `value` less `baseline_value`, whether or not more is better
    verdict: Verdict

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Outcome":
        return cls(evaluation.value, evaluation.baseline_value, evaluation.improvement, evaluation.verdict)

    @property
    def intervals(self) -> tuple[Interval, Interval, Interval]:
        return self.value, self.baseline_value, self.improvement


_UNKNOWN = Outcome(Interval(), Interval(), Interval(), "unsupported")


def per_step(evaluation: Evaluation, gamma: float) -> Outcome | None:
    """Return the steady rewards that are worth as much as these values: r / (1 - gamma) = v."""
    if gamma == 1 or evaluation.value.estimate is None:
        return None
    value, baseline_value, improvement = (
        Interval(*(None if end is None else end * (1 - gamma) for end in astuple(interval)))
        for interval in Outcome.of(evaluation).intervals
    )
    return Outcome(value, baseline_value, improvement, evaluation.verdict)


def outcomes_of(
    evaluations: Sequence[Evaluation], names: Sequence[str], analysis: Analysis
) -> list[dict[str, Outcome]]:
    """Score the very targets of these evaluations, which share their episodes and their baseline."""
    by_name = {name: _outcome(evaluations, name, analysis) for name in names}
    return [{name: found[index] for name, found in by_name.items()} for index in range(len(evaluations))]


def _outcome(evaluations: Sequence[Evaluation], name: str, analysis: Analysis) -> list[Outcome]:
    first = evaluations[0]
    if first.problem is None:
        return [_UNKNOWN] * len(evaluations)
    source = first.problem.structure
    account = Account(source, partial(Log.with_outcome, name=name), models=source.model is not None)
    scorer = analysis.scorer(account.structure)
    scores: dict[Problem, Evaluation] = {}

    def scored(evaluation: Evaluation) -> Evaluation:
        if evaluation.problem is None:  # a baseline that these episodes chose
            return evaluation
        if evaluation.problem not in scores:
            problem = account.problem(evaluation.problem)
            scores[evaluation.problem] = scorer.judge(problem, scorer.estimate(problem))
        return scores[evaluation.problem]

    own = [scored(one) if one.baseline is None else against(scored(one), scored(one.baseline)) for one in evaluations]
    own = together(own, analysis.level) if len(own) > 1 else own
    return [Outcome.of(allowing_for(one, analysis.confounding, analysis.level)) for one in own]


def learned_outcomes(
    evaluation: Evaluation, names: Sequence[str], spending: Sequence[Spending], analysis: Analysis
) -> tuple[dict[str, Outcome], list[LimitStatus]]:
    """A limited outcome takes its limit's own estimate, which is of the returned policy and not of the folds'."""
    if evaluation.problem is None:  # A log that is too small to score the reward is too small to show a limit.
        unshown = [replace(_status(one, Interval()), value=Interval(), holds=False) for one in spending]
        return dict.fromkeys(names, _UNKNOWN), unshown
    outcomes: dict[str, Outcome] = {}
    statuses = []
    for one in spending:
        limit = one.limit
        if isinstance(limit, OutcomeLimit):
            outcome = _limited(one.check, analysis)
            outcomes[limit.column(one.check.account.structure.log)] = outcome
            statuses.append(_status(one, outcome.baseline_value))
        else:
            statuses.append(_status(one, _baseline_spend(one.check, analysis)))
    outcomes |= outcomes_of([evaluation], [name for name in names if name not in outcomes], analysis)[0]
    return {name: outcomes[name] for name in names}, statuses


def _baseline(check: Check, analysis: Analysis) -> Problem:
    return check.account.problem(Problem(check.account.source, analysis.baseline))


def _limited(check: Check, analysis: Analysis) -> Outcome:
    scorer = analysis.scorer(check.account.structure)
    evaluation = scorer.judge(check.problem, check.estimate)
    if analysis.baseline is not None:
        problem = _baseline(check, analysis)
        evaluation = against(evaluation, scorer.judge(problem, scorer.estimate(problem)))
    outcome = Outcome.of(evaluation)
    if not check.is_costless:
        return outcome
    other = outcome.baseline_value
    saving = Interval(*(None if end is None else 0.0 - end for end in (other.estimate, other.high, other.low)))
    return replace(outcome, value=_ZERO, improvement=_ZERO if evaluation.is_baseline else saving, verdict="supported")


def _baseline_spend(check: Check, analysis: Analysis) -> Interval:
    problem = _baseline(check, analysis)
    estimate = Automatic().estimate(problem, analysis.stream("shares"))
    return Check(check.limit, check.account, problem, estimate).spend


def _status(spending: Spending, baseline: Interval) -> LimitStatus:
    limit = spending.limit
    spend = spending.spend
    return LimitStatus(
        name=limit.name,
        kind="outcome" if isinstance(limit, OutcomeLimit) else "share",
        limit=float(limit.most),
        value=spend,
        baseline_value=baseline,
        holds=spend.high is not None and spend.high <= limit.most + ROUNDING,
        price=spending.price,
        curve=[] if spending.curve is None else spending.curve.tolist(),
    )
