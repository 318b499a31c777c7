"""The first exponential separation: every policy's value against the optimal one's."""

from functools import cache

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.instances.interactive import State
from bellfit.instances.paths import LinearChain
from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.vectors import kerdock
from bellfit.mdp.measures.hierarchy import realizability
from bellfit.planning.design import DesignPlan, design_policy_iteration
from bellfit.studies.frame.charts import bars
from bellfit.studies.frame.finding import Finding, at_least, equal
from bellfit.studies.frame.measures import rarely, some_of

STATEMENT = (
    "Planning is easy when every policy's value is linear, and exponentially hard when only the optimal one's is."
)
SOURCE = "Proposal, Section 3; Lattimore, Szepesvari and Weisz (2020)"
KIND = "run"

_ROLLOUTS = 80


def _plan(instance: LinearChain | LowerBoundTree, states: list[State], seed: int) -> DesignPlan:
    @cache
    def features(state: State, step: int) -> Floats:
        return np.array([instance.features(state, action) for action in range(instance.actions)])

    places = [(state, state[0] - 1) for state in states]
    return design_policy_iteration(
        instance.simulator(), features, places, horizon=instance.horizon, rollouts=_ROLLOUTS, iterations=2, seed=seed
    )


def _on_chain(chain: LinearChain, seed: int) -> tuple[bool, int]:
    """Return whether the plan is optimal at every stage, and its samples."""
    states: list[State] = [(stage,) for stage in range(1, chain.horizon + 1)]
    plan = _plan(chain, states, seed)
    return all(plan.act(state, state[0] - 1) == chain.secret for state in states), plan.samples


def _on_tree(tree: LowerBoundTree, seed: int) -> tuple[bool, int]:
    """Return whether the plan's first action is the secret, and the size of its design."""
    states = list(tree.starts())
    while states[-1][0] != tree.horizon:
        states.append(tree.child(states[-1], states[-1][0] % 2))
    plan = _plan(tree, [states[0], states[-1]], seed)
    return plan.act(states[0], 0) == tree.secret, len(plan.design.support)


def run(*, seed: int = 0, runs: int = 12, chains: int = 2, horizon: int = 30) -> Finding:
    rng = np.random.default_rng(seed)
    vectors = kerdock()
    few = some_of(vectors, 10, rng)
    tables = [(each, each.tabulate()) for each in (LinearChain(few, 3, 0, noisy_path=False), LowerBoundTree(few, 3, 0))]
    easy, hard = (realizability(table.mdp, table.of_pairs(each.features)).all_policies for each, table in tables)

    secrets = rng.integers(vectors.count, size=runs).tolist()
    chain_runs = [_on_chain(LinearChain(vectors, horizon, each, noisy_path=False), each) for each in secrets[:chains]]
    tree_runs = [_on_tree(LowerBoundTree(vectors, horizon, each), each) for each in secrets]
    on_chain, samples = np.mean(chain_runs, axis=0)
    on_tree, points = np.mean(tree_runs, axis=0)
    return Finding(
        [
            equal("distance of the worst policy's q from the span, on the chain", measured=easy.error, predicted=0),
            at_least("the same on the tree", measured=hard.error, predicted=0.01),
            equal(f"share of optimal plans on the chain at H = {horizon}", measured=on_chain, predicted=1),
            rarely(
                "the same on the tree, against that of a blind search",
                measured=on_tree,
                predicted=(points + 2) / vectors.count,
                runs=runs,
            ),
        ],
        "A chain of bellfit's own has the tree's actions, secret and noisy last stage, and every policy's value is "
        f"linear on it. Policy iteration on a G-optimal design runs on both, with {_ROLLOUTS} rollouts a point. On the "
        f"chain it takes {samples:,.0f} samples. On the tree it does no better than a blind search of as many of the "
        f"{vectors.count} actions as its design has points. tree-lower-bound has the ceiling for any planner.",
        bars(
            ["every q linear", "only q* linear"],
            {"policy iteration": [on_chain, on_tree]},
            ylabel="share of optimal plans",
        ),
    )
