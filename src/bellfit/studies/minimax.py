"""The minimax algorithm estimates the Bellman error, given helpers that hold the backups."""

from dataclasses import replace

import numpy as np

from bellfit.approx.finite import Finite
from bellfit.batch.closure import backups
from bellfit.batch.minimax import minimax
from bellfit.instances.finite_classes import doubling_chain
from bellfit.instances.random_problems import random_problem
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, equal
from bellfit.studies.frame.measures import exact

STATEMENT = (
    "With helpers that hold the class's backups, the minimax objective is the Bellman error, and its minimiser is "
    "right where FQI's is not."
)
SOURCE = "Chen and Jiang (2019), on which the slides are based"
KIND = "run"


def run(*, seed: int = 0, members: int = 30, helped: bool = True) -> Finding:
    """Unless `helped`, the class is its own helper."""
    rng = np.random.default_rng(seed)
    problem = replace(random_problem(6, rng), bernoulli=False)
    tables = problem.q + rng.normal(size=(members, 6, 2)) * np.linspace(0, 0.5, members)[:, None, None]
    helpers = Finite(backups(problem.mdp, tables) if helped else tables)
    errors = np.array([problem.bellman_error(table) for table in tables])
    order = np.argsort(errors)
    # Each of the 12 pairs has 3 equally likely successors, so 36 rows are as good as infinite data.
    objective = minimax(problem.log(36, seed=None), Finite(tables), helpers, gamma=0.9).losses

    plain = doubling_chain(mean=0.501)
    closed = doubling_chain(complete=helped)
    assert plain.functions is not None
    losses = minimax(plain.log(10_000, seed=None), plain.functions, closed.functions, gamma=1).losses
    first_values = plain.functions.listed().tables[losses <= losses.min() + 1e-12, 0, 0]
    return Finding(
        [
            exact("largest distance of the objective from the Bellman error", objective, errors),
            equal(
                "largest value that a minimiser gives the doubling chain", measured=first_values.max(), predicted=0.5
            ),
        ],
        f"Compares the objective on infinite data with the exact Bellman error of {members} functions on a random "
        "model. Then minimises it over the 1,024 functions of the doubling chain, with the completed class as "
        "helpers.",
        lines(
            np.arange(1, members + 1),
            {"minimax objective": objective[order]},
            {"Bellman error": errors[order]},
            xlabel="function, in order of its error",
            ylabel="squared error",
        ),
    )
