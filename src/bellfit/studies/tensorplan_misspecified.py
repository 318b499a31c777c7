"""TensorPlan when the optimal value is only nearly linear."""

import math

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.tensorplan import tensorplan
from bellfit.studies.frame.finding import Finding
from bellfit.studies.frame.misspecified import EPSILON, HORIZON, under_misfit

STATEMENT = "TensorPlan almost always loses at most epsilon when the features miss v* by epsilon / sqrt(d^A A)."
SOURCE = "Proposal, Section 4"
KIND = "run"


def run(*, seed: int = 0, dimension: int = 5, runs: int = 10, excess: float = 1.0) -> Finding:
    """The misfit is `excess` times the stated one."""
    return under_misfit(
        "TensorPlan",
        lambda world: tensorplan(
            world.simulator(),
            world.features,
            HORIZON,
            world.bound,
            EPSILON,
            world.seed,
            deterministic=True,
            episodes=50,
            fallback=False,
        ),
        Hashed(dimension, HORIZON, 2, seed=seed),
        level=excess * EPSILON / math.sqrt(2 * dimension**2),
        formula="epsilon / sqrt(d^A A)",
        runs=runs,
        note=", which is the proposal's 1 / sqrt(d^A A) read with no factor of epsilon",
    )
