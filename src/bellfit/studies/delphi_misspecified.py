"""DELPHI when the expert's value is only nearly linear."""

import math

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.delphi import delphi
from bellfit.studies.frame.finding import Finding
from bellfit.studies.frame.misspecified import EPSILON, HORIZON, under_misfit

STATEMENT = (
    "DELPHI almost always loses at most epsilon when the features miss the expert's value by epsilon / sqrt(d), and "
    "reports no match that is false."
)
SOURCE = "Proposal, Sections 4 and 5, which state it for TensorPlan only"
KIND = "run"


def run(*, seed: int = 0, dimension: int = 10, runs: int = 8, excess: float = 1.0) -> Finding:
    """The misfit is `excess` times the stated one."""
    return under_misfit(
        "DELPHI",
        lambda world: delphi(
            world.simulator(),
            world.features,
            world.expert,
            HORIZON,
            world.bound,
            EPSILON,
            True,
            world.seed,
            episodes=50,
            fallback=False,
        ),
        Hashed(dimension, HORIZON, 3, seed=seed),
        level=excess * EPSILON / math.sqrt(dimension),
        formula="epsilon / sqrt(d)",
        runs=runs,
    )
