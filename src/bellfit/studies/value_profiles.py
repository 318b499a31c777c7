"""Masking the states does not make a small problem hard."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bellfit.approx.finite import Finite
from bellfit.batch.minimax import minimax
from bellfit.batch.profiles import learn_from_profiles, mask_states
from bellfit.instances.offline import OfflineProblem
from bellfit.instances.random_problems import random_problem
from bellfit.logs.read import in_memory, read_log
from bellfit.mdp.finite import FiniteMDP
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal
from bellfit.studies.frame.measures import exact, slope

STATEMENT = (
    "If the class holds q*, a learner that sees only value profiles still finds q* on a tabular problem, from a number "
    "of rows that follows the profiles and not the states."
)
SOURCE = "Slides, Attempt 2"
KIND = "run"

_GAMMA = 0.9
_GROUPS = 3


def _problem(states: int, misfit: float, rng: np.random.Generator) -> OfflineProblem:
    """The rewards are built backwards from a q* that is equal within each group, while the moves are not."""
    moves = random_problem(states, rng, successors=4).mdp.stage()
    tables = rng.uniform(size=(3, _GROUPS, 2))[:, np.arange(states) % _GROUPS]
    tables[0] += np.arange(states)[:, None] % _GROUPS  # Groups of unlike value make the next state matter.
    rewards = tables[0] - _GAMMA * moves.expect(tables[0].max(axis=1)) + misfit * rng.normal(size=(states, 2))
    weights = rng.permuted(np.tile([1, 2], (states, 1)), axis=1)
    mdp = FiniteMDP(sparse.csr_array(moves.transitions), rewards, _GAMMA)
    return OfflineProblem(mdp, weights / weights.sum(), functions=Finite(tables))


def _error(problem: OfflineProblem, rows: int, seed: np.random.Generator | None) -> float:
    """Return the RMS error at every state, logged or not. As a number, a state is known to the class without a row."""
    assert problem.functions is not None
    fit = learn_from_profiles(in_memory(read_log(problem.frame(rows, seed))), problem.functions, gamma=_GAMMA)
    return float(np.sqrt(np.mean((fit.q({"state": range(len(problem.q))}) - problem.q) ** 2)))


def run(*, seed: int = 0, runs: int = 30, sizes: Sequence[int] = (200, 2000, 20_000), misfit: float = 0.0) -> Finding:
    """`misfit` is noise added to the rewards, which takes q* out of the class."""
    rng = np.random.default_rng(seed)
    few, many = (_problem(states, misfit, rng) for states in (12, 1200))
    few_errors, many_errors = (
        np.array([np.mean([_error(problem, size, rng) for _ in range(runs)]) for size in sizes])
        for problem in (few, many)
    )
    functions = few.functions
    assert functions is not None
    exact_rows = 4 * 3 * 12  # Every row then occurs exactly in proportion.
    log = few.log(exact_rows, seed=None)
    masked = mask_states(log, functions)
    group = np.arange(12) % _GROUPS
    to_groups = few.mdp.stage().expect(np.eye(_GROUPS)[group])
    return Finding(
        [
            equal("distinct profiles", measured=len(np.unique(masked.log.states, axis=0)), predicted=_GROUPS),
            at_least(
                "largest difference in the moves of merged states",
                measured=np.abs(to_groups - to_groups[group]).max(),
                predicted=0.25,
            ),
            exact(
                "change in the minimax losses from masking",
                minimax(masked.log, masked.functions, gamma=_GAMMA).losses,
                minimax(log, functions, gamma=_GAMMA).losses,
            ),
            at_most("error on infinite data", measured=_error(few, exact_rows, None), predicted=1e-7),
            equal(
                "exponent of the rows in the error, with 1,200 states",
                measured=slope(sizes, many_errors),
                predicted=-0.5,
                tolerance=0.15,
            ),
            at_most(
                f"error with 1,200 states over that with 12, from {sizes[0]} rows",
                measured=many_errors[0] / few_errors[0],
                predicted=3,
            ),
        ],
        f"Merges the states into {_GROUPS} profiles, counts the moves between profiles under uneven data, and solves "
        f"that model, {runs} times at each size. With {sizes[0]} rows most of the 1,200 states are never seen. A table "
        "over the states would need 100 times the rows, and so have 10 times the error; the study allows 3 times. The "
        "cost grows with the number of profiles, not with ln |F|.",
        lines(
            sizes,
            {"12 states": few_errors, "1,200 states": many_errors},
            {"rows^(-1/2)": many_errors[0] * np.sqrt(sizes[0] / np.array(sizes))},
            xlabel="rows",
            ylabel="RMS error of q",
            logx=True,
            logy=True,
        ),
    )
