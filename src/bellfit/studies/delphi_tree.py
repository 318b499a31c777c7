"""A few questions solve the lower-bound tree."""

from collections.abc import Sequence

import numpy as np

from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.vectors import near_orthogonal
from bellfit.planning.delphi import delphi
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal

STATEMENT = "With an expert to ask, DELPHI solves the lower-bound tree in a few questions, whatever its horizon."
SOURCE = "Proposal, Section 5"
KIND = "run"


def run(
    *, seed: int = 0, dimension: int = 16, horizons: Sequence[int] = (5, 20, 80), knows_secret: bool = True
) -> Finding:
    rng = np.random.default_rng(seed)
    vectors = near_orthogonal(dimension)
    questions = []
    losses = []
    for horizon in horizons:
        secret = int(rng.integers(vectors.count))
        tree, adviser = (
            LowerBoundTree(vectors, horizon, each) for each in (secret, secret if knows_secret else secret ^ 1)
        )
        plan = delphi(
            tree.simulator(),
            tree.state_features,
            adviser.expert,
            horizon,
            bound=2,
            epsilon=0.05,
            seed=seed,
            episodes=20,
        )
        simulator = tree.simulator(rng)
        root = simulator.start()
        questions.append(plan.expert_queries)
        losses.append(tree.optimal_value - simulator.step(plan.act(simulator, root, 0)).reward)
    return Finding(
        [
            at_most("most questions at any horizon", measured=max(questions), predicted=dimension + 1),
            equal("largest loss", measured=max(losses), predicted=0),
        ],
        f"Runs DELPHI on the tree with {vectors.count:,} actions. Its look-ahead tries every action, as Theorem 5.3's "
        "factor A allows, so on this tree it needs no fewer samples than a scan. What it shows is that the questions "
        "are few.",
        lines(horizons, {"DELPHI": questions}, {"dimension": dimension + 1}, xlabel="horizon", ylabel="questions"),
    )
