"""The answer of `learn` and `evaluate`. The terminal, the JSON and the report are three views of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bellfit.base.files import PathLike, write_whole
from bellfit.base.plain import plain, to_json
from bellfit.diagnostics.appraisal import Appraisal
from bellfit.diagnostics.intervals import Interval
from bellfit.diagnostics.verdict import Verdict
from bellfit.diagnostics.wording import number
from bellfit.logs.log import Log
from bellfit.policies.file import policy_bytes
from bellfit.workflows.selection import Trial

FILES = ("policy.bellfit", "result.json", "report.html")
INTERVALS = {"value": "Policy", "logged_value": "Logged behaviour", "improvement": "Improvement"}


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
        log, appraisal = self.log, self.appraisal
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
            "seed",
        )
        about_log = {
            "episodes": log.episodes,
            "transitions": log.transitions,
            "actions": log.actions,
            "state_columns": log.state_columns,
            "horizon": log.horizon,
            "scored_episodes": 0 if self.scored is None else self.scored.episodes,
            "notes": log.notes,
        }
        details = {
            name: getattr(appraisal, name)
            for name in ("estimator", "width", "effective_episodes", "gap_chance", "estimates")
        }
        answer = {name: getattr(self, name) for name in fields}
        return dict(plain(answer | {"log": about_log, "details": details | {"candidates": self.trials}}))

    def files(self, command: str | None = None) -> dict[str, bytes]:
        """Return what `save` writes, by file name. The report shows `command` as the way to reproduce it."""
        files = {"policy.bellfit": policy_bytes(self.policy)} if self.learned else {}
        return files | {"result.json": (to_json(self.to_dict()) + "\n").encode()}

    def save(self, folder: PathLike, *, command: str | None = None) -> list[Path]:
        """Write `result.json`, `report.html` and, for a learned policy, `policy.bellfit`. Return their paths."""
        contents = {Path(folder) / name: content for name, content in self.files(command).items()}
        write_whole(contents)
        return list(contents)

    def __repr__(self) -> str:
        return " ".join([self.summary, f"Verdict: {self.verdict}.", *self.reasons])


def interval_numbers(interval: Interval) -> list[str]:
    """Write the estimate and the two ends, with the digits that the width warrants."""
    reach = None if interval.low is None or interval.high is None else (interval.high - interval.low) / 2
    return [
        "unknown" if end is None else number(end, reach) for end in (interval.estimate, interval.low, interval.high)
    ]


def in_words(interval: Interval) -> str:
    """Write an interval as "41.2 (38.9 to 43.5)"."""
    return "{} ({} to {})".format(*interval_numbers(interval))
