"""Why a known family of models cannot give the lower bound."""

import math
from collections.abc import Sequence

import numpy as np

from bellfit.batch.closure import closure, optimal_values
from bellfit.batch.minimax import minimax
from bellfit.instances.random_problems import random_problem
from bellfit.mdp.measures.completeness import finite_completeness
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal
from bellfit.studies.frame.measures import mostly

STATEMENT = (
    "If the true model is in a known family, a class of at most |F|^2 functions holds the backups, and about ln |F| "
    "rows suffice."
)
SOURCE = "Slides, Attempt 1"
KIND = "run"


def run(*, seed: int = 0, runs: int = 50, sizes: Sequence[int] = (4, 16, 48), in_family: bool = True) -> Finding:
    rng = np.random.default_rng(seed)
    successes = []
    rows = [round(1000 * math.log(size)) for size in sizes]
    problems = [random_problem(4, rng) for _ in range(2 * max(sizes))]
    for size, count in zip(sizes, rows, strict=True):
        models = [problem.mdp for problem in problems[:size]]
        functions = optimal_values(models)
        helpers = closure(models)
        found = 0
        for index in rng.integers(size, size=runs):
            true = problems[index if in_family else size + index]
            choice = minimax(true.log(count, rng), functions, helpers, gamma=0.9)
            found += np.allclose(functions.tables[choice.index], true.q)
        successes.append(found / runs)
    few = [problem.mdp for problem in problems[:3]]
    return Finding(
        [
            at_most(f"helpers for {size} models", measured=helpers.size, predicted=size**2),
            equal(
                "distance of the backups from the helpers",
                measured=finite_completeness(true.mdp, functions.tables, helpers=helpers.tables).error,
                predicted=0,
                tolerance=1e-7,
            ),
            mostly(
                "minimax finds q* with 1,000 ln |F| rows",
                measured=float(np.mean(successes)),
                predicted=0.95,
                runs=runs * len(sizes),
            ),
            equal(
                "functions after a second round of backups, for 3 models", measured=closure(few, 2).size, predicted=3**3
            ),
        ],
        "Builds F from the q* of random models, and the helpers from one round of their Bellman updates. The slides "
        "call the larger class closed, which is loose: it holds the backups of F, and a second round makes it grow "
        "again.",
        lines(
            sizes,
            {"minimax, 1,000 ln |F| rows": successes},
            {"target": 0.95},
            xlabel="models in the family",
            ylabel="chance to find q*",
            logx=True,
        ),
    )
