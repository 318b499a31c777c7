"""The answer of `learn` and `evaluate`. The terminal, the JSON and the report are three views of it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bellfit.base.files import PathLike
from bellfit.base.outputs import save_outputs
from bellfit.base.plain import plain, to_json
from bellfit.diagnostics.summaries import some_rows
from bellfit.diagnostics.variance import Spot, variance_contributions
from bellfit.learning.learner import Learned, Trial
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.summary import Summary
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.interval import Interval
from bellfit.ope.verdict import Verdict
from bellfit.policies.file import policy_bytes
from bellfit.policies.targets import as_target
from bellfit.report import answer, reasons
from bellfit.report.policy_summary import PolicySummary, summarise_policy
from bellfit.report.spots import described_spots
from bellfit.workflows.analysis import Analysis

FILES = ("policy.bellfit", "result.json", "report.html")

_FIELDS = (
    *("value", "logged_value", "improvement", "verdict", "reasons", "summary", "improves"),
    *("gamma", "level", "method", "seed"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    policy: Any  # the learned Policy, or what was given to `evaluate`
    analysis: Analysis
    log: Summary
    example: Log  # the log, or of a large one a random sample of its episodes
    evaluation: Evaluation
    learning: Learned | None
    spots: list[Spot]

    @classmethod
    def of(
        cls, data: Dataset, analysis: Analysis, policy: Any, evaluation: Evaluation, learning: Learned | None = None
    ) -> "Result":
        """Take from the workers all that the result will need."""
        summary = data.summary
        if learning is None and (left_out := summary.episodes - evaluation.episodes):
            summary = replace(summary, notes=(*summary.notes, answer.left_out(left_out, summary.episodes)))
        return cls(
            policy, analysis, summary, data.first.observed, evaluation, learning, variance_contributions(evaluation)
        )

    @property
    def learned(self) -> bool:
        return self.learning is not None

    @property
    def gamma(self) -> float:
        return self.analysis.gamma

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
    def improvement(self) -> Interval:
        return self.evaluation.improvement

    @property
    def verdict(self) -> Verdict:
        return self.evaluation.verdict

    @property
    def reasons(self) -> list[str]:
        return reasons.reasons(self.evaluation, self.log)

    @property
    def improves(self) -> bool:
        """Whether the log shows that the policy beats the logged behaviour."""
        return self.improvement.low is not None and self.improvement.low > 0

    @property
    def summary(self) -> str:
        """The answer in a plain sentence."""
        return answer.summary(self.evaluation, self.learned)

    def interval_rows(self) -> list[dict[str, str]]:
        return answer.interval_rows(self.evaluation)

    def to_dict(self) -> dict[str, Any]:
        """Return what `result.json` holds."""
        evaluation = self.evaluation
        estimate = evaluation.estimate
        details = {
            "estimator": self.estimator,
            "plain_value": evaluation.plain_value,
            "width": evaluation.width,
            "variance_terms": estimate and {"sandwich": estimate.plain_variance} | estimate.variance_terms,
            "bias_terms": estimate and estimate.bias_terms,
            "effective_episodes": estimate and estimate.effective_episodes,
            "gap_chance": estimate and estimate.gaps.chance,
            "estimates": evaluation.standard_estimates,
            "candidates": self.trials,
        }
        log = about(self.log) | {"scored_episodes": self.scored_episodes}
        return dict(plain({name: getattr(self, name) for name in _FIELDS} | {"log": log, "details": details}))

    def files(self, command: str | None = None) -> dict[str, bytes]:
        """Return what `save` writes, by file name. The report shows `command` as the way to reproduce it."""
        from bellfit.report.result import result_page

        fields = self.to_dict()
        page = {
            "learned": self.learned,
            "has_starts": self.log.has_starts,
            "intervals": self.interval_rows(),
            "portrait": self._policy_summary(),
            "thin": described_spots(self.spots),
            "command": command or self._in_python(),
        }
        files = {"policy.bellfit": policy_bytes(self.policy)} if self.learned else {}
        return files | {"result.json": (to_json(fields) + "\n").encode(), "report.html": result_page(fields | page)}

    def save(self, folder: PathLike, *, command: str | None = None) -> list[Path]:
        """Write `result.json`, `report.html` and, for a learned policy, `policy.bellfit`. Return their paths."""
        return save_outputs("learn" if self.learned else "evaluate", folder, self.files(command))

    def _policy_summary(self) -> PolicySummary:
        log = self.example
        points = log.point[some_rows(log.transitions, len(log.schema.columns))]
        probabilities = as_target(self.policy).probabilities_at(log).probabilities[points]
        return summarise_policy(log.schema, log.states[points], log.taken[points], probabilities)

    def _in_python(self) -> str:
        settings = f"gamma={self.gamma!r}, level={self.level!r}, seed={self.seed}"
        if not self.learned:
            return f"bellfit.evaluate(log, {as_target(self.policy).as_argument}, {settings})"
        method = self.method if len({trial.method for trial in self.trials}) == 1 else "auto"
        return f'bellfit.learn(log, method="{method}", {settings})'

    def _repr_html_(self) -> str:
        from bellfit.report.result import result_fragment

        return result_fragment(self.to_dict() | {"intervals": self.interval_rows()})

    def __repr__(self) -> str:
        return " ".join([self.summary, f"Verdict: {self.verdict}.", *self.reasons])


def about(log: Summary) -> dict[str, Any]:
    """Return what every output says of the log."""
    fields = ("episodes", "transitions", "actions", "state_columns", "horizon", "notes")
    return {name: getattr(log, name) for name in fields}
