"""The hypercube: hard with about d^(1/4) actions."""

import numpy as np

from bellfit.instances.hypercube import Hypercube, random_corner, secret_count, winning_count
from bellfit.mdp.solver import solve
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most
from bellfit.studies.frame.measures import exact

STATEMENT = (
    "Linear values stay exponentially hard with only about d^(1/4) actions, so TensorPlan's exponent in A is needed."
)
SOURCE = "Proposal, Section 4; Weisz, Szepesvari and Gyorgy (2022)"


def run(*, seed: int = 0, bits: int = 6, rounds: int = 2, degree: int = 4) -> Finding:
    """Only the features up to `degree` are used."""
    cube = Hypercube(random_corner(bits, np.random.default_rng(seed)), rounds)
    table = cube.tabulate()
    solution = solve(table.mdp, tol=1e-10)
    features = table.of_states(cube.state_features)
    last = (state for state in table.states if state[0] == cube.horizon)
    draws = (cube.branches(state, action) for state in last for action in range(bits))
    signal = max(branches[1].probability for branches in draws if len(branches) == 2)

    sizes = np.array([8, 16, 32, 64, 128, 256])
    guesses = np.array([winning_count(size) / secret_count(size) for size in sizes.tolist()])
    ceilings = np.exp(-sizes / 8)
    return Finding(
        [
            exact("largest |v* - psi . theta|", features @ (cube.theta * (cube.degrees <= degree)), solution.v),
            at_most("largest |psi|", measured=np.linalg.norm(features, axis=1).max(), predicted=1),
            at_most("largest mean of the final draw", measured=signal, predicted=(25 / 32) ** (rounds + 1)),
            at_most(
                f"share of secrets near one guess, {sizes[-1]} actions", measured=guesses[-1], predicted=ceilings[-1]
            ),
        ],
        "An experiment cannot prove a lower bound, and this reconstruction is not hard at sizes that can be solved. "
        f"The exact solver confirms that v* is linear on all {len(table.states):,} states with {bits} actions. The "
        "two clues are computed exactly: the final draw's mean falls with each round, and the share of secrets near "
        "a guess falls with each action.",
        lines(
            sizes,
            {"counted exactly": guesses},
            {"exp(-actions / 8)": ceilings},
            xlabel="actions",
            ylabel="share of secrets near a guess",
            logy=True,
        ),
    )
