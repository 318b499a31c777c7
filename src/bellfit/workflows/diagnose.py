"""The conditions of the theory, estimated from a log alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bellfit.approx.features import Polynomial
from bellfit.approx.linear import Linear
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.base.files import PathLike
from bellfit.base.kernels import repeatable
from bellfit.base.outputs import save_outputs
from bellfit.base.plain import plain, to_json
from bellfit.base.progress import Progress, silent
from bellfit.batch.relevance import relevant_columns
from bellfit.diagnostics.action_coverage import LogCoverage, log_coverage
from bellfit.diagnostics.amplification import Amplification, amplification
from bellfit.diagnostics.completeness import CompletenessTest, completeness_test, dense
from bellfit.diagnostics.markov import MarkovTest, markov_test
from bellfit.diagnostics.residuals import residual_test
from bellfit.logs.log import Log
from bellfit.logs.sampling import halves, subsample
from bellfit.ope.sensitivity import with_weights
from bellfit.policies.targets import as_target
from bellfit.report import findings
from bellfit.report.review import on_comparability
from bellfit.report.spots import DescribedSpot, described_spots
from bellfit.workflows.evaluate import evaluate
from bellfit.workflows.learn import learn
from bellfit.workflows.result import Result, about

FILES = ("diagnosis.json", "diagnosis.html")

_MIN_ROWS = 30
_MAX_WEIGHTS = 1500  # features times actions
_MAX_COORDINATES = 40  # Beyond this the default fit keeps to the columns that matter.
_MAX_CELLS = 1e7  # rows times weights; a larger log is sampled


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    findings: list[findings.Finding]
    coverage: LogCoverage
    memory: MarkovTest | None  # None where the log does not allow the test
    completeness: CompletenessTest | None
    lstd: Amplification | None
    more_data: list[DescribedSpot]
    result: Result  # of `learn` or `evaluate`, for the policy that most checks are about

    @property
    def problems(self) -> list[str]:
        """The names of the checks that found one."""
        return [finding.name for finding in self.findings if finding.status == "problem"]

    @property
    def summary(self) -> str:
        tested = sum(finding.status in ("ok", "problem") for finding in self.findings)
        count = len(self.problems)
        untested = sum(finding.status == "not tested" for finding in self.findings)
        rest = f" The log does not allow the other{f' {untested}' if untested > 1 else ''}." if untested else ""
        return f"{count or 'None'} of {tested} check{'s' * (tested > 1)} found a problem.{rest}"

    def to_dict(self) -> dict[str, Any]:
        """Return what `diagnosis.json` holds."""
        fields = ("summary", "problems", "findings", "memory", "completeness", "lstd", "more_data")
        result = self.result
        policy = {name: getattr(result, name) for name in ("learned", "summary", "value", "verdict", "reasons")}
        context = {"policy": policy, "gamma": result.gamma, "seed": result.seed, "log": about(result.log)}
        context["per"] = result.per
        context["review"] = result.review
        context["coverage"] = findings.described_coverage(self.coverage, result.example.schema)
        return dict(plain({name: getattr(self, name) for name in fields} | context))

    def save(self, folder: PathLike, *, command: str | None = None) -> list[Path]:
        """Write `diagnosis.json` and `diagnosis.html`, and return their paths."""
        from bellfit.report.result import diagnosis_page

        answer = self.to_dict()
        page = answer | {"command": command, "per": self.result.names.per}
        contents = (to_json(answer) + "\n").encode(), diagnosis_page(page)
        return save_outputs("diagnose", folder, dict(zip(FILES, contents, strict=True)))

    def __repr__(self) -> str:
        return "\n".join([self.summary, *(" ".join([one.question, *one.sentences]) for one in self.findings)])


@repeatable()
def diagnose(
    log: Any,
    policy: Any = None,
    *,
    target_action: str | None = None,
    target_probs: str | None = None,
    gamma: float | None = None,
    features: Any = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Diagnosis:
    """Check a log's coverage, whether its state is enough, and the fit and the weights behind a policy's value.

    Name a policy as for `evaluate`; without one, this learns one. With `features`, which is what `Linear` takes, the
    check of completeness is of that class. The check of LSTD is then too, and otherwise of a straight line.
    """
    linear = None if features is None else Linear(features.features if isinstance(features, Linear) else features)
    common: dict[str, Any] = {"gamma": gamma, "seed": seed, "progress": progress}
    if policy is None and target_action is None and target_probs is None:
        result = learn(log, **common)
    else:
        result = evaluate(log, policy, target_action=target_action, target_probs=target_probs, **common)
    columns_rng, memory_rng, linear_rng = result.analysis.stream("diagnosis").spawn(3)

    progress("checking", 0, 3)
    log = result.example
    sample = Sample.of(log)
    coverage, relevant = log_coverage(sample), relevant_columns(sample, columns_rng)
    progress("checking", 1, 3)
    memory = markov_test(log, relevant, halves(log, memory_rng)[1], memory_rng)
    progress("checking", 2, 3)
    fit = "a fit on the given features"
    if linear is None:
        narrow = len(Standardiser.of(log.schema, sample.states).column) <= _MAX_COORDINATES
        names = [name for name, matters in zip(log.state_columns, relevant, strict=True) if matters or narrow]
        linear, fit = Linear(Polynomial(1, columns=names)), "a straight-line fit"
    completeness, lstd = _linear_checks(log, sample, linear, result, features is not None, linear_rng)
    if features is None:
        completeness = _residual_check(result, linear_rng)
    spots = described_spots(result.spots)
    found = [
        findings.on_coverage(coverage, log.schema),
        findings.on_memory(memory),
        findings.on_residuals(completeness) if features is None else findings.on_completeness(completeness, fit),
        findings.on_amplification(lstd, fit),
        findings.on_more_data(result.evaluation, result.reasons, spots),
        on_comparability(result.review),
    ]
    return Diagnosis(found, coverage, memory, completeness, lstd, spots, result)


def _residual_check(result: Result, rng: np.random.Generator) -> CompletenessTest | None:
    problem = result.evaluation.problem
    estimate = result.evaluation.estimate
    if problem is None or estimate is None or result.review is None:
        return None
    return residual_test(problem, problem.data.fetch(with_weights(problem, estimate).nuisances[0]), rng)


def _linear_checks(
    log: Log, sample: Sample, linear: Linear, result: Result, tests_class: bool, rng: np.random.Generator
) -> tuple[CompletenessTest | None, Amplification | None]:
    feature_map = linear.feature_map(sample, rng)
    weights = feature_map(sample.states[:1]).shape[1] * sample.actions
    if weights > _MAX_WEIGHTS:
        return None, None
    if (some := subsample(log, _MAX_CELLS / weights, rng)) is not log:
        log = some
        sample = Sample.of(log)
    unit, held = halves(log, rng)
    completeness = completeness_test(log, sample, linear, result.gamma, unit, held, rng) if tests_class else None
    features = dense(feature_map(sample.states))
    if log.transitions < max(_MIN_ROWS, 2 * weights) or not features[sample.state].any():
        return completeness, None
    probabilities = sample.state_means(as_target(result.policy).probabilities_at(log).probabilities)
    return completeness, amplification(log, sample, features, probabilities, result.gamma, unit)
