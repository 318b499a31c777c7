"""The answer of `learn` and `evaluate`. The terminal, the JSON and the report are three views of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bellfit.approx.decision_tree import Leaf
from bellfit.base.files import PathLike
from bellfit.base.outputs import save_outputs
from bellfit.base.plain import plain, to_json
from bellfit.diagnostics.response import Response
from bellfit.diagnostics.review import Review
from bellfit.diagnostics.variance import Spot, variance_contributions
from bellfit.learning.learner import Learned, Trial
from bellfit.learning.recipe import Recipe
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.summary import Summary
from bellfit.ope.constants import Constants
from bellfit.ope.evaluation import Evaluation, Recommendation
from bellfit.ope.interval import Interval
from bellfit.ope.outlook import RareLoss, Settling, rare_loss, settling
from bellfit.ope.verdict import Verdict
from bellfit.policies.file import policy_files, replacing_policy
from bellfit.policies.policy import Policy
from bellfit.policies.rules import Always
from bellfit.policies.targets import as_target
from bellfit.report import answer, budget, reproduction
from bellfit.report import review as review_wording
from bellfit.report.spots import described_spots
from bellfit.workflows.analysis import Analysis
from bellfit.workflows.outcomes import Outcome, per_step
from bellfit.workflows.portrait import portrait, response_of
from bellfit.workflows.scrutiny import Scrutiny

FILES = ("policy.bellfit", "result.json", "report.html")

_FIELDS = (
    *("recommendation", "headline", "summary", "advice", "value", "logged_value", "baseline", "baseline_value"),
    *("improvement", "improves", "verdict", "reasons", "to_settle", "rare_loss", "constants"),
    *("confounding", "breakdown", "review", "by", "subgroups"),
    *("outcomes", "limits", "within_limits", "per_step", "response"),
    *("learned", "gamma", "per", "level", "method", "seed"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    policy: Any  # the learned Policy, or what was given to `evaluate`
    analysis: Analysis
    log: Summary
    example: Log  # the log, or of a large one a random sample of its episodes
    scrutiny: Scrutiny
    learning: Learned | None
    constants: Constants | None  # beside a learned policy
    spots: list[Spot]
    baseline_name: str | None = None  # as `compare` was given it
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    limits: list[budget.LimitStatus] = field(default_factory=list)
    recipe: Recipe | None = None  # as `learn` was given it

    @classmethod
    def of(
        cls,
        data: Dataset,
        analysis: Analysis,
        policy: Any,
        evaluation: Evaluation,
        learning: Learned | None = None,
        constants: Constants | None = None,
    ) -> "Result":
        """Take from the workers all that the result will need."""
        summary = data.summary
        if evaluation.problem is not None:  # Preparing the log adds notes of its own.
            summary = replace(summary, notes=tuple(dict.fromkeys(summary.notes + evaluation.problem.data.notes)))
        left_out = summary.episodes - evaluation.episodes
        if learning is None and left_out and evaluation.episodes:
            summary = replace(summary, notes=(*summary.notes, answer.left_out(left_out, summary.episodes)))
        spots = variance_contributions(evaluation)
        scrutiny = Scrutiny.of(evaluation, analysis, left_out)
        return cls(policy, analysis, summary, data.first.observed, scrutiny, learning, constants, spots)

    @property
    def evaluation(self) -> Evaluation:
        return self.scrutiny.evaluation

    @property
    def learned(self) -> bool:
        return self.learning is not None

    @property
    def gamma(self) -> float:
        return self.analysis.gamma

    @property
    def per(self) -> str | float | None:
        """The time over which `gamma` applies once, or None for once a row."""
        return self.example.origin.keywords.get("per")

    @property
    def level(self) -> float:
        return self.analysis.level

    @property
    def seed(self) -> int:
        return self.analysis.seed

    @property
    def estimator(self) -> str | None:
        return None if self.evaluation.estimate is None else self.evaluation.estimate.estimator

    @property
    def method(self) -> str | None:
        """The leading function class of a learned policy, or else the estimator."""
        return self.estimator if self.learning is None else self.learning.method

    @property
    def trials(self) -> list[Trial]:
        return [] if self.learning is None else self.learning.trials

    @property
    def scored_episodes(self) -> int:
        return self.evaluation.episodes

    @property
    def value(self) -> Interval:
        """The policy's expected discounted return from the log's start states."""
        return self.evaluation.value

    @property
    def logged_value(self) -> Interval:
        """The same for the behaviour in the log."""
        return self.evaluation.logged_value

    @property
    def baseline(self) -> str | None:
        """What `improvement` is taken from, in words, or None for the logged behaviour."""
        return None if self.analysis.baseline is None else self.names.baseline.replace("`", "")

    @property
    def baseline_value(self) -> Interval:
        return self.evaluation.baseline_value

    @property
    def improvement(self) -> Interval:
        """`value` less `baseline_value`."""
        return self.evaluation.improvement

    @property
    def per_step(self) -> Outcome | None:
        """For long records, the values as so much a step, or so much a `per`."""
        return None if self.example.position is None else per_step(self.evaluation, self.gamma)

    @cached_property
    def response(self) -> Response | None:
        """For amounts, how the reward responds to them."""
        return response_of(self.evaluation, self.level)

    @property
    def within_limits(self) -> bool:
        """Whether every limit is shown to hold. `recommendation` weighs the reward alone."""
        return all(one.holds for one in self.limits)

    @property
    def history_columns(self) -> list[str]:
        return self.policy.history_columns if isinstance(self.policy, Policy) else []

    @property
    def adjusting_columns(self) -> list[str]:
        """Those that the value was really adjusted for."""
        problem = self.evaluation.problem
        used = [] if problem is None else problem.data.summary.adjusting_columns
        return [name for name in used if name not in self.history_columns]

    @property
    def recommendation(self) -> Recommendation:
        return self.evaluation.recommendation

    @property
    def verdict(self) -> Verdict:
        """The strength of the evidence, whichever way it points."""
        return self.evaluation.verdict

    @property
    def reasons(self) -> list[str]:
        return answer.all_reasons(self.evaluation, self.log)

    @property
    def improves(self) -> bool:
        """Whether the log shows that the policy beats the baseline."""
        return self.recommendation == "adopt"

    @property
    def to_settle(self) -> Settling | None:
        """For an inconclusive answer, the gain that the log still allows, and the episodes that would settle it."""
        return settling(self.evaluation)

    @property
    def rare_loss(self) -> RareLoss | None:
        """For a gain that is shown, an event that the log could have missed and that would cancel it."""
        return rare_loss(self.evaluation, self.level)

    @property
    def confounding(self) -> float:
        """The factor on an action's odds that the intervals allow a hidden cause."""
        return self.analysis.confounding

    @property
    def breakdown(self) -> float | None:
        """The least such factor at which the gain is no longer shown. None with no gain, or logged propensities."""
        return self.scrutiny.breakdown

    @property
    def review(self) -> Review | None:
        """Overlap, balance, attrition, a placebo, and what drove the logged choices. None without an estimate."""
        return self.scrutiny.review

    @property
    def by(self) -> str | None:
        return self.analysis.by

    @property
    def subgroups(self) -> list[dict[str, Any]]:
        """For each level of `by` at an episode's start: its `name`, `share`, `value` and `improvement`."""
        levels = self.scrutiny.levels
        return [] if levels is None else review_wording.subgroup_rows(levels, self.scrutiny.subgroups)

    @property
    def names(self) -> answer.Names:
        names = answer.Names.of(self.learned, self.analysis.baseline, self.baseline_name, self.example.origin)
        return replace(names, are_amounts=bool(self.log.schema.amounts))

    @property
    def headline(self) -> str:
        """The recommendation in a plain sentence."""
        return budget.headline(self._plain_headline, self.evaluation, self.limits, self.names)

    @property
    def _plain_headline(self) -> str:
        constant = self.policy.label if isinstance(self.policy, Always) else None
        if self.constants is not None and self.constants.personalising == Interval(0, 0, 0):
            constant = self.constants.best
        if self.limits and isinstance(self.policy.function, Leaf):
            constant = self.policy.actions[self.policy.function.ranking[0]]
        return answer.headline(self.evaluation, self.names, constant)

    @property
    def summary(self) -> str:
        """The values in a plain sentence."""
        return answer.summary(self.evaluation, self.names)

    @property
    def advice(self) -> list[str]:
        """What else bears on the decision."""
        sentences = [budget.on_price(one, self.names) for one in self.limits if one.holds]
        has_steps = self.log.longest_episode > 1 or bool(self.log.passing_rewards)
        if self.scrutiny.bounds is not None:
            sentences.append(review_wording.on_confounding(self.confounding, has_steps))
        if self.review is not None and self.scrutiny.sought_breakdown:
            is_unsaid = has_steps and not sentences
            sentences.append(review_wording.on_breakdown(self.breakdown, self.review.drivers, self.names, is_unsaid))
        if self.review is not None and self.review.placebo is not None and self.analysis.placebo is not None:
            sentences.append(review_wording.on_placebo(self.review.placebo))
        if self.to_settle is not None:
            sentences.append(answer.on_settling(self.to_settle, self.names))
        if self.constants is not None:
            sentences.append(answer.on_personalising(self.constants, self.names))
        return sentences

    def interval_rows(self) -> list[dict[str, str]]:
        return answer.interval_rows(self.evaluation, self.names)

    def subgroup_rows(self) -> list[list[str]]:
        return [review_wording.subgroup_cells(**subgroup) for subgroup in self.subgroups]

    def constant_rows(self) -> list[dict[str, str]]:
        return [] if self.constants is None else answer.constant_rows(self.constants)

    def outcome_rows(self) -> list[list[str]]:
        return [[name, *map(answer.in_words, one.intervals)] for name, one in self.outcomes.items()]

    def limit_rows(self) -> list[list[str]]:
        return budget.rows(self.limits, self.names)

    @property
    def on_per_step(self) -> str | None:
        return None if self.per_step is None else answer.on_per_step(*self.per_step.intervals, self.names)

    def to_dict(self) -> dict[str, Any]:
        """Return what `result.json` holds."""
        evaluation = self.evaluation
        estimate = evaluation.estimate
        details = {
            "estimator": self.estimator,
            "plain_value": evaluation.plain_value,
            "bounds": self.scrutiny.bounds,
            "width": evaluation.width,
            "variance_terms": estimate and {"sandwich": estimate.plain_variance} | estimate.variance_terms,
            "bias_terms": estimate and estimate.bias_terms,
            "effective_episodes": estimate and estimate.effective_episodes,
            "gap_chance": estimate and estimate.gaps.chance,
            "estimates": evaluation.standard_estimates,
            "candidates": self.trials,
        }
        log = about(self.log) | {"scored_episodes": self.scored_episodes, "reward": self.names.reward}
        log |= {"adjusting_columns": self.adjusting_columns, "history_columns": self.history_columns}
        return dict(plain({name: getattr(self, name) for name in _FIELDS} | {"log": log, "details": details}))

    def files(self, command: str | None = None) -> dict[str, bytes]:
        """Return what `save` writes, by file name. The report shows `command` as the way to reproduce it."""
        from bellfit.report.result import result_page

        fields = self.to_dict()
        page = self.page_context() | {
            "intervals": self.interval_rows(),
            "constant_rows": self.constant_rows(),
            "subgroup_rows": self.subgroup_rows(),
            "checks": self.review,
            "on_rare_loss": self.rare_loss and answer.on_rare_loss(self.rare_loss, self.names),
            "outcome_rows": self.outcome_rows(),
            "limit_rows": self.limit_rows(),
            "budget_plots": [image for one in self.limits if (image := budget.curve_plot(one, self.names))],
            "is_qualified": self.headline != self._plain_headline,
            "on_per_step": self.on_per_step,
            "thin": described_spots(self.spots),
            "command": command or self._in_python(),
        }
        page |= portrait(self.policy, self.example, self.response, self.names)
        files = policy_files(self.policy) if self.learned else {}
        return files | {"result.json": (to_json(fields) + "\n").encode(), "report.html": result_page(fields | page)}

    def page_context(self) -> dict[str, Any]:
        return {"names": self.names, "has_starts": self.log.has_starts}

    def save(self, folder: PathLike, *, command: str | None = None) -> list[Path]:
        """Write `result.json`, `report.html` and, for a learned policy, `policy.bellfit`. Return their paths."""
        with replacing_policy(folder):
            return save_outputs("learn" if self.learned else "evaluate", folder, self.files(command))

    def settings(self) -> dict[str, str]:
        """Return the keywords that give this result again, as source text."""
        analysis = self.analysis
        settings = {name: repr(getattr(analysis, name)) for name in ("gamma", "level", "seed")}
        for name, default in {"estimator": "auto", "confounding": 1, "by": None, "placebo": None}.items():
            if getattr(analysis, name) != default:
                settings[name] = repr(getattr(analysis, name))
        if self.baseline_name is not None:
            settings["baseline"] = repr(self.baseline_name)
        elif analysis.baseline is not None:
            written = analysis.baseline.as_argument
            settings["baseline"] = written if written.startswith("bellfit.") else "baseline"
        return settings

    def _in_python(self) -> str:
        if self.recipe is None:
            policy = as_target(self.policy).as_argument
            return reproduction.in_python(self.example, "evaluate", [policy], self.settings())
        return reproduction.in_python(self.example, "learn", [], reproduction.of_recipe(self.recipe) | self.settings())

    def _repr_html_(self) -> str:
        from bellfit.report.result import result_fragment

        rows = {"intervals": self.interval_rows(), "outcome_rows": self.outcome_rows()}
        return result_fragment(self.to_dict() | self.page_context() | rows)

    def __repr__(self) -> str:
        return " ".join([self.headline, self.summary, f"Strength of the evidence: {self.verdict}.", *self.reasons])


def about(log: Summary) -> dict[str, Any]:
    """Return what every output says of the log."""
    fields = ("episodes", "transitions", "actions", "state_columns", "adjusting_columns", "horizon", "notes")
    return {name: getattr(log, name) for name in fields} | {"amounts": log.schema.amounts}
