"""DELPHI's questions and samples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.delphi import delphi
from bellfit.planning.plan import Plan
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most
from bellfit.studies.frame.measures import slope
from bellfit.studies.frame.planners import BARE_DELPHI

STATEMENT = (
    "DELPHI matches an expert whose value is linear, with about d ln(B / epsilon) questions and polynomially many "
    "samples."
)
SOURCE = "Proposal, Theorem 5.3"
KIND = "run"

_EPSILON = 0.2
_ACTIONS = 3
_NOISY_HORIZON = 3
_FACTOR = 3  # by which the horizon and 1 / epsilon grow, to measure their exponents


def _plan(world: Hashed, epsilon: float = _EPSILON) -> Plan:
    return delphi(
        world.simulator(),
        world.features,
        world.expert,
        world.horizon,
        world.bound,
        epsilon,
        world.deterministic,
        world.seed,
        episodes=50,
        **BARE_DELPHI,
    )


def run(
    *, seed: int = 0, dimensions: Sequence[int] = (4, 8, 16), horizons: Sequence[int] = (5, 40), misfit: float = 0.0
) -> Finding:
    """The expert's value misses the features by up to `misfit`."""
    hashed = partial(Hashed, actions=_ACTIONS, misfit=misfit, seed=seed)
    kinds = {
        f"exact, H = {horizon}": [hashed(d, horizon, better_share=0.25) for d in dimensions] for horizon in horizons
    }
    noisy = [hashed(d, _NOISY_HORIZON, successors=3, noise=0.1) for d in dimensions]
    kinds[f"noisy, H = {_NOISY_HORIZON}"] = noisy
    plans = {world: _plan(world) for worlds in kinds.values() for world in worlds}
    samples = [plans[world].samples for world in noisy]
    longer = _plan(replace(noisy[0], horizon=_FACTOR * _NOISY_HORIZON)).samples
    finer = _plan(noisy[0], _EPSILON / _FACTOR).samples
    return Finding(
        [
            at_most(
                "questions over d, with exact rows",
                measured=max(plans[each].expert_queries / each.dimension for each in plans if each.deterministic),
                predicted=1,
            ),
            at_most(
                "questions over d ln(B / epsilon), with noise",
                measured=max(
                    plans[each].expert_queries / (each.dimension * math.log(each.bound / _EPSILON)) for each in noisy
                ),
                predicted=1,
            ),
            at_most("exponent of d in the samples", measured=slope(dimensions, samples), predicted=2),
            at_most("exponent of H", measured=math.log(longer / samples[0], _FACTOR), predicted=5),
            at_most("exponent of 1 / epsilon", measured=math.log(finer / samples[0], _FACTOR), predicted=4),
            at_most(
                "largest loss against the expert",
                measured=max(world.loss(plan, seed=seed) for world, plan in plans.items()),
                predicted=_EPSILON,
            ),
        ],
        "Runs DELPHI on hashed worlds, whose rewards are built so that the expert's value is exactly linear. In the "
        "exact ones the expert is not optimal. "
        "The theorem gives no constants, and that of the questions is taken as 1. Its count of samples, "
        "d^2 H^5 A B^4 / epsilon^4, is beyond any run, so the study measures how the samples grow and checks those "
        "exponents.",
        lines(
            dimensions,
            {name: [plans[world].expert_queries for world in worlds] for name, worlds in kinds.items()},
            {"d": dimensions},
            xlabel="dimension",
            ylabel="questions",
        ),
    )
