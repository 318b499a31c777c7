"""What is asked of a finished evaluation: hidden confounding, the reviewer's checks, and subgroups."""

from dataclasses import dataclass, field

from bellfit.diagnostics.review import Review, review
from bellfit.diagnostics.subgroups import Levels, Subgroup, column_named, subgroups
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.sensitivity import Bounds, Sensitivity
from bellfit.workflows.analysis import Analysis


@dataclass(frozen=True, eq=False)
class Scrutiny:
    evaluation: Evaluation  # with intervals that allow for the confounding that was asked for
    bounds: Bounds | None = None
    sought_breakdown: bool = False
    breakdown: float | None = None
    review: Review | None = None
    levels: Levels | None = None
    subgroups: list[Subgroup] = field(default_factory=list)

    @classmethod
    def of(cls, evaluation: Evaluation, analysis: Analysis, left_out: int) -> "Scrutiny":
        if evaluation.value.estimate is None:
            return cls(evaluation)
        sensitivity = Sensitivity(evaluation, analysis.level)
        log = sensitivity.problem.first.log
        widened, bounds = sensitivity.at(analysis.confounding) if analysis.confounding > 1 else (evaluation, None)
        is_sought = evaluation.recommendation == "adopt" and log.propensity is None
        levels = None if analysis.by is None else Levels.of(log, column_named(log.schema, analysis.by))
        return cls(
            evaluation=widened,
            bounds=bounds,
            sought_breakdown=is_sought,
            breakdown=sensitivity.breakdown() if is_sought else None,
            review=review(sensitivity, left_out, analysis.placebo, analysis.level),
            levels=levels,
            subgroups=[] if levels is None else subgroups(evaluation, levels, analysis.level),
        )
