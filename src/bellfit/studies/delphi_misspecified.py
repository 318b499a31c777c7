"""DELPHI when the expert's value is only nearly linear."""

import math

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.delphi import delphi
from bellfit.studies.frame.finding import Finding
from bellfit.studies.frame.misspecified import EPSILON, HORIZON, under_misfit

STATEMENT = (
    "DELPHI still matches the expert when the features miss its value by a little, and says so when they miss by too "
    "much."
)
SOURCE = "Proposal, Sections 4 and 5, which state it for TensorPlan only"
KIND = "run"


def run(*, seed: int = 0, dimension: int = 10, runs: int = 3, steps: int = 4, excess: float = 1.0) -> Finding:
    """The misfit that counts as small is `excess` times epsilon / (8 H sqrt(d))."""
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
        ),
        Hashed(dimension, HORIZON, 3, seed=seed),
        small=excess * EPSILON / (8 * HORIZON * math.sqrt(dimension)),
        formula="epsilon / (8 H sqrt(d))",
        runs=runs,
        steps=steps,
    )
