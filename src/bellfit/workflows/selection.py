"""From the episodes that may choose a policy to one policy."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bellfit.approx.blend import BlendFunction
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats
from bellfit.base.cluster import Workers
from bellfit.base.errors import ConvergenceError
from bellfit.base.progress import Progress
from bellfit.batch.attainable import attainable
from bellfit.diagnostics.valuation import Valuer
from bellfit.logs.log import Log
from bellfit.policies.policy import Policy
from bellfit.workflows.candidates import Candidate, Fitted, Fitting, candidates
from bellfit.workflows.fencing import fenced
from bellfit.workflows.holdout import hold_out
from bellfit.workflows.rehearsal import best_in_replay, tilted
from bellfit.workflows.stacking import stack

_VALIDATION_SHARE = 0.25
_LEAST_GROUPS = 8
_TELLING_WEIGHT = 0.2


@dataclass(frozen=True)
class Trial:
    """How one candidate fared."""

    method: str
    description: str
    weight: float  # its share in the returned policy's values
    bvft: float | None = None  # its tournament score on held-out rows; lower is better
    diverged: bool = False


def choose_policy(
    log: Log,
    gamma: float,
    method: str,
    rng: np.random.Generator,
    progress: Progress,
    workers: Workers,
    refit: Callable[[list[Fitted], np.random.Generator], list[Fitted]] | None = None,
) -> tuple[Policy, list[Trial]]:
    """`refit` carries the chosen fits to more rows than this log's."""
    progress("finding the columns that matter", 0, 1)
    valuer = Valuer(log, gamma, rng)
    tried = candidates(valuer, method, rng)
    bvft: dict[Candidate, float] = {}

    def fit_all(log: Log, chosen: list[Candidate], stage: str) -> list[Fitted]:
        fitting, fits = Fitting(Sample.of(log), gamma, attainable(log, gamma)), []
        outcomes = workers.map(fitting.fit, chosen, rng.spawn(len(chosen)))
        for done, candidate in enumerate(chosen):
            progress(stage, done, len(chosen))
            if (fit := next(outcomes)) is not None:
                fits.append(replace(fit, candidate=candidate))  # A worker sends back a copy.
        return fits

    weights = dict.fromkeys(tried, 1.0)
    rehearsing = len(tried) > 1 and valuer.replay is not None
    if len(tried) > 1 and not rehearsing and log.group.max() + 1 >= _LEAST_GROUPS:
        held = hold_out(log, _VALIDATION_SHARE, rng)
        trial_log, validation = log.select(~held), log.select(held)
        if trial_log.transitions and validation.transitions and (trials := fit_all(trial_log, tried, "trying")):
            shares, scores = stack(trials, validation, gamma)
            weights = {fit.candidate: float(share) for fit, share in zip(trials, shares, strict=True)}
            bvft = {fit.candidate: float(score) for fit, score in zip(trials, scores, strict=True)}
    fits = fit_all(log, [candidate for candidate, weight in weights.items() if weight], "fitting") or fit_all(
        log, tried, "fitting"
    )
    if not fits:
        raise ConvergenceError(f"Every fit of the method {method!r} diverged on this log. Try the method 'forest'.")

    if rehearsing:
        progress("rehearsing", 0, 1)
        best, vouched = best_in_replay(valuer, [_blended([fit], np.ones(1)) for fit in fits], rng)
        shares = np.eye(len(fits))[best]
        policy = _blended(fits[best : best + 1], np.ones(1))
        policy = tilted(valuer, policy, rng, progress) if vouched and method != "forest" else policy
    else:
        shares = np.array([weights.get(fit.candidate) or 1.0 for fit in fits])
        shares /= shares.sum()
        policy = _blended(fits if refit is None else refit(fits, rng), shares)
        progress("checking the edges", 0, 1)
        policy = fenced(valuer, policy, rng)
    final = {fit.candidate: float(share) for fit, share in zip(fits, shares, strict=True)}
    return policy, [
        Trial(
            one.method, one.description, final.get(one, 0.0), bvft.get(one), one not in final and weights.get(one) != 0
        )
        for one in tried
    ]


def _blended(fits: list[Fitted], shares: Floats) -> Policy:
    """Where a table adds much, neighbouring states say little about each other, so keep to its own support."""
    is_table = [fit.candidate.method == "table" for fit in fits]
    table_leads = shares @ is_table > _TELLING_WEIGHT
    guide = next(fit for fit, table in zip(fits, is_table, strict=True) if table == table_leads)
    function = fits[0].function if len(fits) == 1 else BlendFunction(tuple(fit.function for fit in fits), shares)
    return Policy(guide.schema, function, guide.support, guide.candidate.least_rows)
