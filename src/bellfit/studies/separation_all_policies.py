"""The third exponential separation: every policy's value against the optimal one's."""

from functools import partial

import numpy as np

from bellfit.instances.paths import LinearChain
from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.vectors import DualBCH, kerdock
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.measures.hierarchy import realizability
from bellfit.mdp.solver import solve
from bellfit.planning.design import design_policy_iteration
from bellfit.studies.frame.charts import bars
from bellfit.studies.frame.finding import Finding, at_least, equal
from bellfit.studies.frame.measures import mostly, rarely, regression_success, some_of

STATEMENT = (
    "Planning is easy when every policy's value is linear, and exponentially hard when only the optimal one's is."
)
SOURCE = "Proposal, Section 3; Lattimore, Szepesvari and Weisz (2020)"


def _least_squares(chain: LinearChain, each: int, rng: np.random.Generator) -> int:
    """Name the secret from `each` draws of every action of an orthonormal basis, which is an optimal design."""
    simulator = chain.simulator(rng)
    basis = np.arange(chain.vectors.dimension)
    simulator.place((chain.horizon,))
    means = np.array(
        [drawn.rewards @ drawn.counts / each for drawn in (simulator.sample(a, each) for a in basis.tolist())]
    )
    return chain.vectors.nearest((2 * means - 1) @ chain.vectors[basis])


def run(*, seed: int = 0, runs: int = 40, horizon: int = 3, terms: int = 3, all_linear: bool = True) -> Finding:
    """Unless `all_linear`, the tree stands in for the easy problem."""
    rng = np.random.default_rng(seed)
    make = LinearChain if all_linear else LowerBoundTree
    few = some_of(kerdock(), 10, rng)
    tables = [(each, each.tabulate()) for each in (make(few, 3, 0), LowerBoundTree(few, 3, 0))]
    easy, hard = (realizability(table.mdp, table.of_pairs(each.features)).all_policies for each, table in tables)

    instance = make(kerdock(), horizon, int(rng.integers(144)))
    table = instance.tabulate()
    features = dict(zip(table.states, table.of_pairs(instance.features), strict=False))
    places = [(state, state[0] - 1) for state in table.states]
    plan = design_policy_iteration(
        instance.simulator(), lambda state, step: features[state], places, horizon=horizon, rollouts=60, seed=seed
    )
    actions = table.of_states(lambda state: plan.act(state, state[0] - 1))
    loss = solve(table.mdp).start_value - evaluate_policy(table.mdp, actions).start_value

    code = DualBCH(128, terms)
    each = 100
    queries = each * code.dimension
    secrets = rng.integers(code.count, size=runs).tolist()
    on_chain = np.mean([_least_squares(LinearChain(code, 30, secret), each, rng) == secret for secret in secrets])
    tree = partial(LowerBoundTree, code, 30)
    on_tree = regression_success(tree, queries, runs, rng)
    return Finding(
        [
            equal("distance of the worst policy's q from the span, on the chain", measured=easy.error, predicted=0),
            at_least("the same on the tree", measured=hard.error, predicted=0.01),
            equal("loss of policy iteration on a G-optimal design", measured=loss, predicted=0, tolerance=1e-6),
            mostly("success on the chain at H = 30", measured=float(on_chain), predicted=0.95, runs=runs),
            rarely(
                "success on the tree at H = 30", measured=on_tree, predicted=tree(0).success_bound(queries), runs=runs
            ),
        ],
        "A chain of bellfit's own has the tree's actions and secret, and every policy's value is linear on it. "
        f"General policy iteration solves a small one. With {code.count:,} actions, least squares gets {queries:,} "
        "queries on each. For the tree the ceiling holds for any planner; the run shows only that this one obeys it.",
        bars(
            ["every q linear", "only q* linear"],
            {"least squares": [on_chain, on_tree]},
            ylabel="chance to name the secret",
        ),
    )
