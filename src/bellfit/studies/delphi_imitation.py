"""DELPHI's questions against those of behaviour cloning and AggreVaTe."""

import math
from collections.abc import Sequence

import numpy as np

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.delphi import delphi
from bellfit.planning.imitation import Scored, imitate
from bellfit.planning.plan import Plan
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal
from bellfit.studies.frame.measures import slope
from bellfit.studies.frame.planners import BARE_DELPHI

STATEMENT = (
    "DELPHI needs fewer questions than behaviour cloning and AggreVaTe. Its count does not depend on the horizon, and "
    "AggreVaTe's grows with it."
)
SOURCE = "Proposal, Section 5, related work"
KIND = "run"

_EPSILON = 0.1
_DOUBLINGS = 9


def run(*, seed: int = 0, dimension: int = 10, horizons: Sequence[int] = (4, 16, 64), misfit: float = 0.0) -> Finding:
    """The expert's value misses the features by up to `misfit`."""
    worlds = [Hashed(dimension, horizon, 3, misfit=misfit, seed=seed) for horizon in horizons]
    plans = [_plan(world) for world in worlds]
    questions = np.array([plan.expert_queries for plan in plans])
    cloning, aggrevate = ([_questions(world, method) for world in worlds] for method in ("cloning", "aggrevate"))
    return Finding(
        [
            at_most(
                "DELPHI's largest loss",
                measured=max(world.loss(plan, episodes=5) for world, plan in zip(worlds, plans, strict=True)),
                predicted=_EPSILON,
            ),
            equal(
                "exponent of H in DELPHI's questions", measured=slope(horizons, questions), predicted=0, tolerance=0.1
            ),
            at_least(
                "least ratio of a baseline's questions to DELPHI's",
                measured=(np.minimum(cloning, aggrevate) / np.maximum(questions, 1)).min(),
                predicted=2,
            ),
            at_least("exponent of H in AggreVaTe's questions", measured=slope(horizons, aggrevate), predicted=0.5),
        ],
        f"All three get the same {dimension} features and the same look-ahead, on deterministic hashed worlds. A "
        f"baseline's count is the first of d, 2 d, 4 d, ... at which it loses at most {_EPSILON}, so it is told when "
        "to stop, and DELPHI is not. The proposal's d H^4 / epsilon^2 is their worst case. Here cloning needs "
        f"{cloning[0]:g} questions at H = {horizons[0]} and {cloning[-1]:g} at H = {horizons[-1]}, because the expert "
        "is linear in the look-ahead.",
        lines(
            horizons,
            {"DELPHI": questions, "cloning": cloning, "AggreVaTe": aggrevate},
            xlabel="horizon",
            ylabel="questions",
            logx=True,
            logy=True,
        ),
    )


def _plan(world: Hashed) -> Plan:
    return delphi(
        world.simulator(),
        world.features,
        world.expert,
        world.horizon,
        world.bound,
        _EPSILON,
        deterministic=True,
        seed=world.seed,
        episodes=20,
        **BARE_DELPHI,
    )


def _questions(world: Hashed, method: str) -> float:
    """Return the first budget at which a baseline is good enough, or NaN if none is."""
    for doubling in range(_DOUBLINGS):
        budget = world.dimension * 2**doubling
        policy = imitate(
            world.simulator(),
            world.features,
            world.expert,
            queries=budget,
            method=method,
            horizon=world.horizon,
            deterministic=True,
            seed=world.seed,
        ).policy
        assert isinstance(policy, Scored)
        if world.exact_loss(policy.choose, enough=_EPSILON) <= _EPSILON:
            return budget
    return math.nan
