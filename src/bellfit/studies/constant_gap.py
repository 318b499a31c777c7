"""A constant gap does not rescue online learning."""

import numpy as np

from bellfit.instances.gap import SINK, ConstantGap
from bellfit.instances.vectors import DualBCH
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.solver import solve
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal
from bellfit.studies.frame.measures import exact, some_of

STATEMENT = (
    "Without a simulator, linear q* stays exponentially hard even if the best action always wins by a constant gap."
)
SOURCE = "Proposal, Section 3; Wang, Wang and Kakade (2021)"
KIND = "construction"


def run(*, seed: int = 0, horizon: int = 12, actions: int = 16, rho: float = 1 / 6) -> Finding:
    vectors = some_of(DualBCH(128), actions, np.random.default_rng(seed))
    instance, rival = (ConstantGap(vectors, horizon, secret, rho=rho) for secret in (0, 1))
    table = instance.tabulate()
    q = solve(table.mdp, tol=1e-10).q
    ordered = np.sort(q[:-1])
    stages = np.arange(1, horizon + 1)

    def survival(stage: int) -> float:
        """Return the most chance of any policy to be outside the sink at a stage."""
        outside = table.of_pairs(lambda state, action: float(state[0] == stage and state[1] != SINK))
        mdp = table.mdp
        return solve(
            FiniteMDP(mdp.transitions, outside, 1.0, start=mdp.start, terminal=mdp.terminal), tol=1e-10
        ).start_value

    survivals = np.array([survival(stage) for stage in stages.tolist()])
    ceilings = 2.0 ** (1 - stages)
    early = [state for state in table.states if state[0] < horizon or state[1] == SINK]
    telling = sum(
        instance.branches(state, action) != rival.branches(state, action)
        for state in early
        for action in range(2, actions)
    )
    return Finding(
        [
            exact("largest |q* - phi . theta|", table.of_pairs(instance.features) @ instance.theta, q),
            at_least(
                "smallest gap", measured=(ordered[:, -1] - ordered[:, -2]).min(), predicted=1 / 24, tolerance=1e-9
            ),
            equal("other pairs at which two secrets differ before the last stage", measured=telling, predicted=0),
            at_most(
                "best chance to reach the last stage outside the sink", measured=survivals[-1], predicted=ceilings[-1]
            ),
        ],
        "An experiment cannot prove a lower bound. A learner sees something of the secret only by playing it, or by "
        "reaching the last stage outside the sink. The exact solver gives the best chance of that for any policy, "
        "and confirms linearity and the gap. The self-action and one coordinate are reconstructed.",
        lines(
            stages,
            {"best policy, exactly": survivals},
            {"2^(1 - stage)": ceilings},
            xlabel="stage",
            ylabel="chance to be outside the sink",
            logy=True,
        ),
    )
