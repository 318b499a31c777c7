"""Several policies on one log, with paired differences whose limits hold together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bellfit.base.cluster import connected
from bellfit.base.errors import InputError
from bellfit.base.files import PathLike
from bellfit.base.kernels import repeatable
from bellfit.base.outputs import save_outputs
from bellfit.base.plain import plain, to_json
from bellfit.base.progress import Progress, silent
from bellfit.logs.read import as_dataset
from bellfit.ope.evaluation import together
from bellfit.policies.targets import as_target
from bellfit.report import comparison, reproduction
from bellfit.workflows.analysis import Analysis, as_baseline
from bellfit.workflows.outcomes import outcomes_of
from bellfit.workflows.reading import read_for
from bellfit.workflows.result import FILES, Result
from bellfit.workflows.saved import discount_of, scored


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[str, Result]):
    """A Result for each name."""

    results: dict[str, Result]

    def __getitem__(self, name: str) -> Result:
        return self.results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def first(self) -> Result:
        """All results share its log, its settings and its baseline."""
        return next(iter(self.values()))

    @property
    def best(self) -> str | None:
        """The policy with the largest gain that the log shows, or None if it shows none."""
        gains = {name: result.improvement.low or 0.0 for name, result in self.items() if result.improves}
        return max(gains, key=gains.__getitem__, default=None)

    @property
    def summary(self) -> str:
        return comparison.summary({name: one.evaluation for name, one in self.items()}, self.best, self.first.names)

    def rows(self) -> list[dict[str, Any]]:
        return [comparison.row(name, result.evaluation) for name, result in self.items()]

    def to_dict(self) -> dict[str, Any]:
        """Return what `result.json` holds."""
        policies = {name: result.to_dict() for name, result in self.items()}
        first = next(iter(policies.values()))
        shared = ("baseline", "baseline_value", "logged_value", "confounding", "gamma", "per", "level", "seed", "log")
        answer = {"summary": self.summary, "best": self.best} | {name: first[name] for name in shared}
        return dict(plain(answer | {"policies": policies}))

    def save(self, folder: PathLike, *, command: str | None = None) -> list[Path]:
        """Write `result.json` and `report.html`, and return their paths."""
        from bellfit.report.result import comparison_page

        fields = self.to_dict()
        page = self.first.page_context() | {"rows": self.rows(), "command": command or self._in_python()}
        page["subgroup_rows"] = {str(name): result.subgroup_rows() for name, result in self.items()}
        page["outcome_rows"] = {str(name): result.outcome_rows() for name, result in self.items()}
        page["per_step"] = {str(name): result.on_per_step for name, result in self.items()}
        contents = (to_json(fields) + "\n").encode(), comparison_page(fields | page)
        return save_outputs("compare", folder, dict(zip(FILES[1:], contents, strict=True)))

    def _in_python(self) -> str:
        policies = ", ".join(f"{name!r}: {as_target(result.policy).as_argument}" for name, result in self.items())
        return reproduction.in_python(self.first.example, "compare", ["{" + policies + "}"], self.first.settings())

    def __repr__(self) -> str:
        return "\n".join([self.summary, *(f"{name}: {result!r}" for name, result in self.items())])


@repeatable()
def compare(
    log: Any,
    policies: Mapping[str, Any],
    *,
    baseline: Any = None,
    gamma: float | None = None,
    estimator: str = "auto",
    level: float = 0.95,
    confounding: float = 1.0,
    by: str | None = None,
    seed: int = 0,
    cluster: Any = None,
    progress: Progress = silent,
) -> Comparison:
    """Score several policies on the same episodes. The intervals of their improvements hold together.

    `policies` maps names to any form of policy. `baseline` is one of those names, or what `evaluate` takes.
    The other keywords are those of `evaluate`.
    """
    if not isinstance(policies, Mapping) or not policies:
        raise InputError('Give the policies as a dict by name, such as {"mail": bellfit.Always("mail")}.')
    targets = {name: as_target(policy) for name, policy in policies.items()}
    name = baseline if isinstance(baseline, str | int) and baseline in targets else None
    baseline = as_baseline(baseline) if name is None else targets[name]
    with connected(cluster) as workers:
        data = as_dataset(read_for(log, [*targets.values(), *filter(None, [baseline])]), workers, progress)
        questions: dict[str, Any] = {"baseline": baseline, "confounding": confounding, "by": by}
        gamma = discount_of([*targets.values(), *filter(None, [baseline])], data, gamma)
        analysis = Analysis.of(data, gamma=gamma, level=level, seed=seed, estimator=estimator, **questions)
        evaluations = together(scored(data, list(targets.values()), analysis, progress), analysis.level)
        outcomes = outcomes_of(evaluations, data.summary.outcome_names, analysis)
        results = {
            key: replace(Result.of(data, analysis, policies[key], evaluation), baseline_name=name, outcomes=own)
            for key, evaluation, own in zip(policies, evaluations, outcomes, strict=True)
        }
        return Comparison(results)
