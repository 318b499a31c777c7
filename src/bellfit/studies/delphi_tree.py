"""A few questions solve the few-action form of the lower-bound tree."""

from collections.abc import Sequence

import numpy as np

from bellfit.instances.hypercube import Hypercube, random_corner
from bellfit.planning.delphi import delphi
from bellfit.planning.plan import Plan
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most
from bellfit.studies.frame.planners import BARE_DELPHI

STATEMENT = (
    "With an expert to ask, DELPHI solves the few-action form of the lower-bound tree in at most d questions, whatever "
    "its horizon. With the same samples and no expert it does not."
)
SOURCE = "Proposal, Section 5"
KIND = "run"

_EPSILON = 0.1


def run(*, seed: int = 0, bits: int = 16, rounds: Sequence[int] = (16, 8), knows_secret: bool = True) -> Finding:
    rng = np.random.default_rng(seed)
    questions = []
    losses = []
    for each in rounds:
        cube, other = (Hypercube(random_corner(bits, rng), each, quadratic=False) for _ in range(2))
        plan = _plan(cube, cube if knows_secret else other, seed)
        questions.append(plan.expert_queries)
        losses.append(_loss(cube, plan))
    alone = _plan(cube, cube, seed, max_queries=0, max_samples=plan.samples)
    return Finding(
        [
            at_most("most questions at any horizon", measured=max(questions), predicted=cube.dimension),
            at_most("largest loss against the expert", measured=max(losses), predicted=_EPSILON),
            at_least("loss with no questions, as a control", measured=_loss(cube, alone), predicted=2 * _EPSILON),
        ],
        f"Runs DELPHI on the hypercube with {bits} actions and d = {cube.dimension}, which pays only near a secret "
        "corner. The tree of Theorem 3.2 cannot show what the expert adds: there DELPHI's look-ahead tries every "
        "action, and so finds the secret unasked.",
        lines(
            bits * np.array(rounds),
            {"DELPHI": questions},
            {"dimension": cube.dimension},
            xlabel="horizon",
            ylabel="questions",
        ),
    )


def _plan(
    cube: Hypercube, adviser: Hypercube, seed: int, max_queries: int | None = None, max_samples: int = 10**8
) -> Plan:
    return delphi(
        cube.simulator(),
        cube.state_features,
        adviser.expert,
        cube.horizon,
        bound=2,
        epsilon=_EPSILON,
        seed=seed,
        episodes=3,
        max_queries=max_queries,
        max_samples=max_samples,
        **BARE_DELPHI,
    )


def _loss(cube: Hypercube, plan: Plan) -> float:
    """Return the expert's value less the mean reward of the plan's path. Only an episode's last step pays."""
    simulator = cube.simulator()
    state = simulator.start()
    promised = float(cube.state_features(state) @ cube.theta)
    while True:
        branches = cube.branches(state, plan.act(simulator, state, int(state[0]) - 1))
        if branches[0].state is None:
            return promised - sum(branch.probability * branch.reward for branch in branches)
        state = branches[0].state
