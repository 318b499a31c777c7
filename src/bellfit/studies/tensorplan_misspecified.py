"""TensorPlan when the optimal value is only nearly linear."""

import math

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.tensorplan import tensorplan
from bellfit.studies.frame.finding import Finding
from bellfit.studies.frame.misspecified import EPSILON, HORIZON, under_misfit

STATEMENT = "TensorPlan still finds a near-optimal policy when the features miss v* by less than about 1 / sqrt(d^A A)."
SOURCE = "Proposal, Section 4"
KIND = "run"


def run(*, seed: int = 0, dimension: int = 5, runs: int = 3, steps: int = 4, excess: float = 1.0) -> Finding:
    """The misfit that counts as small is `excess` times epsilon / (8 H sqrt(d^A A))."""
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
        ),
        Hashed(dimension, HORIZON, 2, seed=seed),
        small=excess * EPSILON / (8 * HORIZON * math.sqrt(2 * dimension**2)),
        formula="epsilon / (8 H sqrt(d^A A))",
        runs=runs,
        steps=steps,
    )
