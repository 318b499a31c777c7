"""The answer of `learn` and `evaluate`. The terminal, the JSON and the report are three views of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bellfit.base.files import PathLike
from bellfit.base.outputs import save_outputs
from bellfit.base.plain import plain, to_json
from bellfit.diagnostics.appraisal import Appraisal
from bellfit.diagnostics.intervals import Interval
from bellfit.diagnostics.portrait import Portrait, portray
from bellfit.diagnostics.rules import some_rows
from bellfit.diagnostics.thin import thin_spots
from bellfit.diagnostics.verdict import Verdict
from bellfit.diagnostics.wording import number
from bellfit.logs.large import in_hand
from bellfit.logs.log import Log
from bellfit.logs.time_limit import without_clock
from bellfit.policies.file import policy_bytes
from bellfit.policies.targets import TargetAction, TargetProbs, probabilities_elsewhere, target_probabilities
from bellfit.workflows.selection import Trial

FILES = ("policy.bellfit", "result.json", "report.html")
_INTERVALS = {"value": "Policy", "logged_value": "Logged behaviour", "improvement": "Improvement"}


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    policy: Any  # the learned Policy, or what was given to `evaluate`
    learned: bool
    gamma: float
    seed: int
    method: str | None  # the leading function class of a learned policy, or else the estimator
    log: Log
    scored: Log | None  # the episodes behind the numbers, to which `appraisal`'s arrays belong; None if there were none
    appraisal: Appraisal
    trials: list[Trial] = field(default_factory=list)
    more_scored: int = 0  # Of a large log `scored` holds one part, and these episodes are in the others.

    @property
    def scored_episodes(self) -> int:
        return 0 if self.scored is None else self.scored.episodes + self.more_scored

    @property
    def value(self) -> Interval:
        """The policy's expected discounted return from the log's start states."""
        return self.appraisal.value

    @property
    def logged_value(self) -> Interval:
        """The same for the behaviour in the log."""
        return self.appraisal.logged_value

    @property
    def improvement(self) -> Interval:
        return self.appraisal.improvement

    @property
    def verdict(self) -> Verdict:
        return self.appraisal.verdict

    @property
    def reasons(self) -> list[str]:
        return self.appraisal.reasons

    @property
    def improves(self) -> bool:
        """Whether the log shows that the policy beats the logged behaviour."""
        return self.improvement.low is not None and self.improvement.low > 0

    @property
    def summary(self) -> str:
        """The answer in a plain sentence."""
        policy, gain = "learned policy" if self.learned else "policy", self.improvement
        if self.value.estimate is None:
            return f"The log cannot tell what the {policy} is worth."
        worth = f"The {policy} is worth about {in_words(self.value)}"
        if gain.estimate is None or gain.low is None or gain.high is None:
            return f"{worth}."
        gap = number(abs(gain.estimate), (gain.high - gain.low) / 2)
        if gain.low > 0 or gain.high < 0:
            return f"{worth}, which is about {gap} {'more' if gain.low > 0 else 'less'} than the logged behaviour."
        logged = f"the logged behaviour about {in_words(self.logged_value)}"
        return f"The log shows no improvement on the logged behaviour. {worth}, and {logged}."

    def to_dict(self) -> dict[str, Any]:
        """Return what `result.json` holds."""
        appraisal = self.appraisal
        fields = (
            "value",
            "logged_value",
            "improvement",
            "verdict",
            "reasons",
            "summary",
            "improves",
            "gamma",
            "method",
            "learned",
            "seed",
        )
        about_log = about(self.log) | {"scored_episodes": self.scored_episodes}
        details = {
            name: getattr(appraisal, name)
            for name in ("estimator", "width", "effective_episodes", "gap_chance", "estimates")
        }
        answer = {name: getattr(self, name) for name in fields}
        return dict(plain(answer | {"log": about_log, "details": details | {"candidates": self.trials}}))

    def files(self, command: str | None = None) -> dict[str, bytes]:
        """Return what `save` writes, by file name. The report shows `command` as the way to reproduce it."""
        from bellfit.report.result import result_page

        answer = self.to_dict()
        page = {
            "learned": self.learned,
            "has_starts": self.log.has_starts,
            "intervals": self.interval_rows(),
            "portrait": self._portrait(),
            "thin": [] if self.scored is None else thin_spots(self.scored, self.appraisal),
            "command": command or self._in_python(),
        }
        files = {"policy.bellfit": policy_bytes(self.policy)} if self.learned else {}
        return files | {"result.json": (to_json(answer) + "\n").encode(), "report.html": result_page(answer | page)}

    def save(self, folder: PathLike, *, command: str | None = None) -> list[Path]:
        """Write `result.json`, `report.html` and, for a learned policy, `policy.bellfit`. Return their paths."""
        return save_outputs("learn" if self.learned else "evaluate", folder, self.files(command))

    def interval_rows(self) -> list[dict[str, str]]:
        """Return the three intervals in words, each with its `name`, `title`, `estimate` and `range`."""
        rows = []
        for name, title in _INTERVALS.items():
            estimate, low, high = interval_numbers(getattr(self, name))
            reach = "" if low == high == "unknown" else f"{low} to {high}"
            rows.append({"name": name, "title": title, "estimate": estimate, "range": reach})
        return rows

    def _portrait(self) -> Portrait:
        """Show a learned policy on the whole log, and another where it was scored."""
        log = in_hand(self.log) if self.learned or self.scored is None else without_clock(self.scored)
        points = log.point[some_rows(log.transitions, len(log.schema.columns))]
        if self.learned:
            probabilities = probabilities_elsewhere(log, self.policy, log.states[points], points)
        elif self.appraisal.probabilities is None:
            probabilities = target_probabilities(log, self.policy).probabilities[points]
        else:
            probabilities = self.appraisal.probabilities[points]
        return portray(log.schema, log.states[points], log.taken[points], probabilities)

    def _in_python(self) -> str:
        settings = f"gamma={self.gamma!r}, seed={self.seed}"
        if self.learned:
            method = self.method if len({trial.method for trial in self.trials}) == 1 else "auto"
            return f'bellfit.learn(log, method="{method}", {settings})'
        if isinstance(self.policy, TargetAction):
            return f"bellfit.evaluate(log, target_action={self.policy.column!r}, {settings})"
        if isinstance(self.policy, TargetProbs):
            return f"bellfit.evaluate(log, target_probs={self.policy.prefix!r}, {settings})"
        return f"bellfit.evaluate(log, policy, {settings})"

    def _repr_html_(self) -> str:
        from bellfit.report.result import result_fragment

        return result_fragment(self.to_dict() | {"intervals": self.interval_rows()})

    def __repr__(self) -> str:
        return " ".join([self.summary, f"Verdict: {self.verdict}.", *self.reasons])


def about(log: Log) -> dict[str, Any]:
    """Return what every output says of the log."""
    fields = ("episodes", "transitions", "actions", "state_columns", "horizon", "notes")
    return {name: getattr(log, name) for name in fields}


def interval_numbers(interval: Interval) -> list[str]:
    """Write the estimate and the two ends, with the digits that the width warrants."""
    reach = None if interval.low is None or interval.high is None else (interval.high - interval.low) / 2
    return [
        "unknown" if end is None else number(end, reach) for end in (interval.estimate, interval.low, interval.high)
    ]


def in_words(interval: Interval) -> str:
    """Write an interval as "41.2 (38.9 to 43.5)"."""
    return "{} ({} to {})".format(*interval_numbers(interval))
