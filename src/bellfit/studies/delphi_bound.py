"""DELPHI's questions and samples."""

import math
from collections.abc import Sequence

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.delphi import delphi
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most

STATEMENT = (
    "DELPHI matches an expert whose value is linear, with about d ln(B / epsilon) questions and polynomially many "
    "samples."
)
SOURCE = "Proposal, Theorem 5.3"
KIND = "run"

_EPSILON = 0.2
_ACTIONS = 3


def run(
    *, seed: int = 0, dimensions: Sequence[int] = (4, 8, 16), horizons: Sequence[int] = (5, 40), misfit: float = 0.0
) -> Finding:
    """The expert's value misses the features by up to `misfit`."""
    kinds = {f"exact, H = {horizon}": (horizon, 1, 0.0) for horizon in horizons} | {"noisy, H = 5": (5, 3, 0.1)}
    questions: dict[str, list[int]] = {name: [] for name in kinds}
    exact_shares = []
    noisy_shares = []
    sample_shares = []
    losses = []
    for name, (horizon, successors, noise) in kinds.items():
        for d in dimensions:
            world = Hashed(d, horizon, _ACTIONS, successors, noise, better_share=0.25, misfit=misfit, seed=seed)
            plan = delphi(
                world.simulator(),
                world.features,
                world.expert,
                horizon,
                world.bound,
                _EPSILON,
                world.deterministic,
                seed,
                episodes=50,
            )
            questions[name].append(plan.expert_queries)
            if world.deterministic:
                exact_shares.append(plan.expert_queries / d)
            else:
                noisy_shares.append(plan.expert_queries / (d * math.log(world.bound / _EPSILON)))
            sample_shares.append(plan.samples / (d**2 * horizon**5 * _ACTIONS * (world.bound / _EPSILON) ** 4))
            losses.append(world.loss(plan, seed=seed))
    return Finding(
        [
            at_most("questions over d, with exact rows", measured=max(exact_shares), predicted=1),
            at_most("questions over d ln(B / epsilon), with noise", measured=max(noisy_shares), predicted=1),
            at_most("samples over d^2 H^5 A B^4 / epsilon^4", measured=max(sample_shares), predicted=1),
            at_most("largest loss against the expert", measured=max(losses), predicted=_EPSILON),
        ],
        "Runs DELPHI with a suboptimal expert on hashed worlds, whose rewards are built so that its value is exactly "
        "linear. The theorem gives no constants, so they are taken as 1. Its count of samples is very loose.",
        lines(dimensions, questions, {"d": dimensions}, xlabel="dimension", ylabel="questions"),
    )
