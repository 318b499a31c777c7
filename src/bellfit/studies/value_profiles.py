"""Masking the states does not make a small problem hard."""

import numpy as np

from bellfit.approx.finite import Finite
from bellfit.batch.minimax import minimax
from bellfit.batch.profiles import learn_from_profiles, mask_states
from bellfit.instances.offline import OfflineProblem
from bellfit.instances.random_problems import random_problem
from bellfit.mdp.finite import FiniteMDP
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal
from bellfit.studies.frame.measures import exact

STATEMENT = "If the class holds q*, a learner that sees only value profiles still finds q* on a tabular problem."
SOURCE = "Slides, Attempt 2"


def run(*, seed: int = 0, states: int = 12, groups: int = 3, misfit: float = 0.0) -> Finding:
    """`misfit` is noise added to the rewards, which takes q* out of the class."""
    rng = np.random.default_rng(seed)
    gamma = 0.9
    group = np.arange(states) % groups
    moves = random_problem(states, rng, successors=4).mdp.stage()
    # The rewards are built backwards from a q* that is equal within each group, while the moves are not.
    tables = rng.uniform(size=(3, groups, 2))[:, group]
    rewards = tables[0] - gamma * moves.expect(tables[0].max(axis=1)) + misfit * rng.normal(size=(states, 2))
    weights = rng.integers(1, 4, (states, 2))
    problem = OfflineProblem(FiniteMDP(moves.transitions, rewards, gamma), weights / weights.sum())
    functions = Finite(tables)
    everywhere = {"state": range(states)}

    log = problem.log(4 * int(weights.sum()), seed=None)  # Every row occurs exactly in proportion.
    masked = mask_states(log, functions)
    to_groups = moves.expect(np.eye(groups)[group])
    return Finding(
        [
            equal("distinct profiles", measured=len(np.unique(masked.log.states, axis=0)), predicted=groups),
            at_least(
                "largest difference in the moves of merged states",
                measured=np.abs(to_groups - to_groups[group]).max(),
                predicted=0.25,
            ),
            at_most(
                "largest error of the lifted solution",
                measured=np.abs(learn_from_profiles(log, functions, gamma=gamma).q(everywhere) - problem.q).max(),
                predicted=1e-8,
            ),
            exact(
                "change in the minimax losses from masking",
                minimax(masked.log, masked.functions, gamma=gamma).losses,
                minimax(log, functions, gamma=gamma).losses,
            ),
        ],
        f"Merges {states} states into {groups} profiles, counts the moves between profiles under uneven data, and "
        "solves that model. The data are exact, so this shows that the method has no bias. Its cost in rows grows "
        "with the number of profiles, not with ln |F|.",
    )
