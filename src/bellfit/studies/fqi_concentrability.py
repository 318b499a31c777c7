"""FQI's error against the coverage of the data."""

from dataclasses import replace

import numpy as np

from bellfit.approx.table import Table
from bellfit.instances.random_problems import random_problem
from bellfit.mdp.evaluation import occupancy
from bellfit.mdp.measures.coverage import stepwise_concentrability
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, equal
from bellfit.studies.frame.measures import fitted_q, slope

STATEMENT = (
    "At a fixed number of rows, FQI's error grows as the root of the concentrability, where the rare pairs matter."
)
SOURCE = "Slides, Assumption on data"
KIND = "run"


def run(*, seed: int = 0, runs: int = 50, rows: int = 30_000, starve_best: bool = True) -> Finding:
    """The data grow poor in the optimal actions, or without `starve_best` in the others."""
    rng = np.random.default_rng(seed)
    layers = 3
    coefficients = []
    errors = []
    even = random_problem(3, rng, layers=layers)
    best = even.q.argmax(axis=1)
    visited = occupancy(even.mdp, best) * (even.mu > 0)
    for share in (0.5, 0.1, 0.02, 0.004):
        problem = replace(
            even, mu=2 * even.mu * np.where((np.arange(2) == best[:, None]) == starve_best, share, 1 - share)
        )
        fits = np.array([fitted_q(problem, problem.log(rows, rng), Table(), layers) for _ in range(runs)])
        errors.append(np.sqrt(np.sum(visited * np.mean((fits - even.q) ** 2, axis=0)) / visited.sum()))
        coefficients.append(stepwise_concentrability(problem.mdp, problem.mu, steps=layers).value)
    return Finding(
        [
            equal(
                "exponent of concentrability in the error",
                measured=slope(coefficients, errors),
                predicted=0.5,
                tolerance=0.075,
            )
        ],
        f"Runs FQI with a table {runs} times on {rows:,} rows, while the data's share of the optimal "
        "actions shrinks. Concentrability is exact, and the error is measured where the optimal policy goes. The "
        "guarantee is an upper bound: starving actions that do not matter raises concentrability and leaves the "
        "error alone.",
        lines(
            coefficients,
            {"FQI with a table": errors},
            {"sqrt(C)": errors[0] * np.sqrt(np.divide(coefficients, coefficients[0]))},
            xlabel="concentrability",
            ylabel="RMS error of q",
            logx=True,
            logy=True,
        ),
    )
