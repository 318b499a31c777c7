"""TensorPlan's guesses, and the cost of making them."""

from collections.abc import Sequence

import numpy as np

from bellfit.instances.planning.hashed import Hashed
from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.vectors import simplex
from bellfit.planning.tensorplan import tensorplan
from bellfit.planning.tensorplan_q import tensorplan_q
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal

STATEMENT = (
    "With linear v* and few actions, TensorPlan finds a near-optimal policy with no expert, in at most (d + 1)^A "
    "guesses."
)
SOURCE = "Proposal, Theorem 4.2"
KIND = "run"

_EPSILON = 0.1


def run(*, seed: int = 0, dimensions: Sequence[int] = (3, 5, 7, 9), better_share: float = 0.0) -> Finding:
    """With a `better_share` of actions that beat the linear policy, v* is no longer linear."""
    guesses: dict[str, list[int]] = {}
    ceilings = {}
    shares = []
    losses = []
    for actions in (2, 3):
        ceilings[f"(d + 1)^{actions}"] = np.add(dimensions, 1) ** actions
        for d in dimensions:
            world = Hashed(d, 5, actions, better_share=better_share, start_bits=0, seed=seed)
            plan = tensorplan(
                world.simulator(), world.features, 5, world.bound, _EPSILON, seed, deterministic=True, fallback=False
            )
            guesses.setdefault(f"{actions} actions", []).append(plan.iterations)
            shares.append(plan.iterations / (d + 1) ** actions)
            losses.append(_optimum(world, world.simulator().start()) - plan.value.estimate)

    tree = LowerBoundTree(simplex(4), 3, seed % 5, noisy=False)
    on_tree = tensorplan_q(
        tree.simulator(), lambda state, step: [tree.features(state, a) for a in range(5)], 3, bound=1, seed=seed
    )
    return Finding(
        [
            at_most("guesses over (d + 1)^A", measured=max(shares), predicted=1),
            at_most("largest loss against the optimum", measured=max(losses), predicted=_EPSILON),
            equal(
                "value found from linear q*, on a small tree",
                measured=on_tree.value.estimate,
                predicted=tree.optimal_value,
            ),
        ],
        "Runs TensorPlan on deterministic hashed worlds, and scores it against a search of every action sequence. "
        f"The guesses are few, but choosing them is costly: the last run searched {plan.nodes:,} nodes.",
        lines(dimensions, guesses, ceilings, xlabel="dimension", ylabel="guesses", logy=True),
    )


def _optimum(world: Hashed, state: int) -> float:
    if world.ended(state):
        return 0.0
    laws = (world.law(state, action) for action in range(world.actions))
    return max(reward + _optimum(world, following[0]) for following, reward in laws)
