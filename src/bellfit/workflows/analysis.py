"""The settings that `learn`, `evaluate` and `compare` share, checked once."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress
from bellfit.batch.bounds import discount
from bellfit.diagnostics.balance import placebo_values
from bellfit.diagnostics.subgroups import column_named
from bellfit.logs.dataset import Dataset
from bellfit.ope.choice import estimators_named
from bellfit.ope.evaluation import Evaluation, against
from bellfit.ope.scoring import Scorer
from bellfit.ope.structure import LogStructure
from bellfit.ope.verdict import Concern
from bellfit.policies.file import load_policy
from bellfit.policies.recognition import Recognised
from bellfit.policies.rules import Always
from bellfit.policies.targets import TargetPolicy, as_target
from bellfit.policies.training import without
from bellfit.tables.table import listed, shown
from bellfit.workflows.overlap import allowing_for_overlap


@dataclass(frozen=True)
class Analysis:
    gamma: float
    level: float
    seed: int
    estimator: str
    baseline: TargetPolicy | None  # None for the logged behaviour
    confounding: float
    by: str | None
    placebo: str | None

    @classmethod
    def of(
        cls,
        data: Dataset,
        *,
        gamma: float | None,
        level: float,
        seed: int,
        estimator: str = "auto",
        baseline: Any = None,
        confounding: float = 1.0,
        by: str | None = None,
        placebo: str | None = None,
    ) -> "Analysis":
        check_count("seed", seed, minimum=0)
        check_number("level", level, minimum=0.5, maximum=0.9999)
        check_number("confounding", confounding, minimum=1, maximum=1e6)
        estimators_named(estimator)
        if by is not None:
            column_named(data.summary.schema, by)
        if placebo is not None:
            placebo_values(data.first, placebo)
        baseline = as_baseline(baseline)
        if isinstance(baseline, Always) and baseline.probabilities_at(data.first).unlogged:
            raise InputError(
                f"The baseline {shown(baseline.label)} is no policy file, and no action of the log. Give one of "
                f"{listed(data.summary.actions)}."
            )
        gamma = discount(data.summary, gamma)
        return cls(gamma, float(level), seed, estimator, baseline, float(confounding), by, placebo)

    def stream(self, stage: str) -> np.random.Generator:
        """Each stage draws from its own stream, so that a change in one leaves the others as they were."""
        return np.random.default_rng(self._entropy(stage))

    def _entropy(self, stage: str) -> tuple[int, ...]:
        return (self.seed, *stage.encode())

    def structure(self, data: Dataset) -> LogStructure:
        return LogStructure(data, self.gamma, self.stream("structure"))

    def scorer(self, structure: LogStructure) -> Scorer:
        return Scorer(structure, estimators_named(self.estimator), self.level, self._entropy("scoring"))

    def score(self, data: Dataset, policies: list[TargetPolicy], progress: Progress) -> list[Evaluation]:
        """Set each policy against the baseline, on the episodes that took no part in choosing any of them."""
        everyone = [*policies, self.baseline] if self.baseline and self.baseline not in policies else policies
        for policy in everyone:
            data = policy.with_what_it_reads(data)
        recognised = [policy.training_episodes(data) for policy in everyone]
        found = list(filter(None, recognised))
        if any(one.more_are_hidden for one in found):
            return [Evaluation([Concern.HIDDEN_OVERLAP]) for _ in policies]
        data = without(data, found)
        if not data.parts:
            return [Evaluation([Concern.NO_EPISODES_LEFT]) for _ in policies]
        scorer = self.scorer(self.structure(data))
        evaluations = []
        for done, policy in enumerate(everyone):
            progress("scoring", done, len(everyone))
            evaluations.append(scorer.score(policy))
        return self.against_baseline(everyone, evaluations, recognised, scorer)[: len(policies)]

    def against_baseline(
        self,
        everyone: list[TargetPolicy],
        evaluations: list[Evaluation],
        recognised: list[Recognised | None],
        scorer: Scorer,
    ) -> list[Evaluation]:
        """Take the improvements. A log that may overlap unseen is most often fresh, so it seldom pays in width."""

        def paired(scored: list[Evaluation]) -> list[Evaluation]:
            if self.baseline is None:
                return scored
            return [against(one, scored[everyone.index(self.baseline)]) for one in scored]

        widened = [allowing_for_overlap(*pair, scorer) for pair in zip(evaluations, recognised, strict=True)]
        pairs = zip(paired(evaluations), paired(widened), strict=True)
        return [plain if plain.recommendation == wary.recommendation else wary for plain, wary in pairs]


def as_baseline(baseline: Any) -> TargetPolicy | None:
    """Take any form of policy, the path of a policy file, or an action's label."""
    if isinstance(baseline, os.PathLike) or (isinstance(baseline, str) and _names_a_policy_file(baseline)):
        return as_target(load_policy(baseline))
    if isinstance(baseline, str | int | float | np.generic):
        return Always(baseline)  # type: ignore[arg-type]
    return None if baseline is None else as_target(baseline)


def _names_a_policy_file(text: str) -> bool:
    """A label may be the name of some unrelated file, so a bare name must have the suffix."""
    return text.endswith(".bellfit") or (os.sep in text and os.path.isfile(text))  # noqa: PTH113
