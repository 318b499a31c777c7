"""The hypercube: hard with about d^(1/4) actions."""

from collections.abc import Sequence

import numpy as np

from bellfit.instances.hypercube import Hypercube, random_corner, secret_count, winning_count
from bellfit.instances.hypercube_planners import guess_corner, regress_corner
from bellfit.mdp.solver import solve
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most
from bellfit.studies.frame.measures import exact, mostly, rarely

STATEMENT = (
    "Linear values stay exponentially hard with only about d^(1/4) actions, so TensorPlan's exponent in A is needed."
)
SOURCE = "Proposal, Section 4; Weisz, Szepesvari and Gyorgy (2022)"
KIND = "run"

_GUESSES = 100


def run(
    *,
    seed: int = 0,
    bits: int = 6,
    rounds: int = 2,
    degree: int = 4,
    large_bits: int = 192,
    large_rounds: Sequence[int] = (2, 8, 32, 192),
    runs: int = 6,
) -> Finding:
    """Only the features up to `degree` are used."""
    rng = np.random.default_rng(seed)
    cube = Hypercube(random_corner(bits, rng), rounds)
    table = cube.tabulate()
    solution = solve(table.mdp, tol=1e-10)
    features = table.of_states(cube.state_features)
    last = (state for state in table.states if state[0] == cube.horizon)
    draws = (cube.branches(state, action) for state in last for action in range(bits))
    signal = max(branches[1].probability for branches in draws if len(branches) == 2)

    guessed = [_guessing_success(size, 5 * runs, rng) for size in (8, 40)]
    layouts = [Hypercube(random_corner(large_bits, rng), each) for each in large_rounds]
    queries = 10 * layouts[0].dimension
    regressed = [_regression_success(layout, queries, runs, rng) for layout in layouts]
    ceilings = [layout.success_bound(queries) for layout in layouts]
    return Finding(
        [
            exact("largest |v* - psi . theta|", features @ (cube.theta * (cube.degrees <= degree)), solution.v),
            at_most("largest |psi|", measured=np.linalg.norm(features, axis=1).max(), predicted=1),
            at_most("largest mean of the final draw", measured=signal, predicted=(25 / 32) ** (rounds + 1)),
            mostly(
                f"success of {_GUESSES} guesses with 8 actions, as a control",
                measured=guessed[0],
                predicted=0.95,
                runs=5 * runs,
            ),
            rarely(
                "the same with 40 actions",
                measured=guessed[1],
                predicted=_GUESSES * winning_count(40) / secret_count(40),
                runs=5 * runs,
            ),
            mostly(
                f"success of regression with {large_rounds[0]} rounds, as a control",
                measured=regressed[0],
                predicted=0.95,
                runs=runs,
            ),
            rarely(
                f"the same with {large_rounds[-1]} rounds", measured=regressed[-1], predicted=ceilings[-1], runs=runs
            ),
        ],
        "An experiment cannot prove a lower bound, and this instance is a reconstruction. The exact solver confirms "
        f"that v* is linear on all {len(table.states):,} states with {bits} actions. There are two clues, and a "
        "planner runs on each. Guessing a corner stops working as the actions grow. A regression on the final draw "
        f"gets 10 d queries, with {large_bits} actions and d = {layouts[0].dimension:,}, and stops working as the "
        "rounds grow. The ceilings hold for any planner that keeps to reachable states.",
        lines(
            large_rounds,
            {"regression, 10 d queries": regressed},
            {"bound on any planner": ceilings},
            xlabel="rounds",
            ylabel="probability to get near the secret",
            logx=True,
        ),
    )


def _guessing_success(bits: int, runs: int, rng: np.random.Generator) -> float:
    layout, *cubes = (Hypercube(random_corner(bits, rng), 2) for _ in range(runs + 1))
    return float(np.mean([guess_corner(cube.simulator(rng), layout, _GUESSES, rng) is not None for cube in cubes]))


def _regression_success(layout: Hypercube, queries: int, runs: int, rng: np.random.Generator) -> float:
    cubes = (Hypercube(random_corner(layout.actions, rng), layout.rounds) for _ in range(runs))
    return float(np.mean([cube.is_near(regress_corner(cube.simulator(rng), layout, queries)) for cube in cubes]))
