"""FQI's error against the number of rows."""

import math
from collections.abc import Sequence

import numpy as np

from bellfit.approx.table import Table
from bellfit.batch.closure import closure
from bellfit.instances.random_problems import random_problem
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.measures.coverage import stepwise_concentrability
from bellfit.mdp.solver import solve
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal
from bellfit.studies.frame.measures import fitted_q, rarely, slope

STATEMENT = "With a closed class and covering data, FQI's error falls as one over the root of the number of rows."
SOURCE = "Slides, Fix using a strong assumption"
KIND = "run"


def run(
    *, seed: int = 0, runs: int = 50, sizes: Sequence[int] = (300, 1500, 7500, 37_500), same_model: bool = True
) -> Finding:
    """Unless `same_model`, the rows come from another model than the one that scores the fit."""
    rng = np.random.default_rng(seed)
    layers = 3
    gamma = 0.9
    delta = 0.05
    family = [random_problem(3, rng, layers=layers, gamma=gamma) for _ in range(4)]
    true = family[0]
    source = family[0 if same_model else 1]
    closed = closure([problem.mdp for problem in family], None)
    max_value = (1 - gamma**layers) / (1 - gamma)
    reach = stepwise_concentrability(true.mdp, true.mu, steps=layers).value
    bernstein = 32 * max_value**2 * math.log(closed.size**2 / delta) / 3
    best = solve(true.mdp).start_value

    errors = np.zeros((len(sizes), runs))
    exceeded = 0
    worst = -np.inf
    for row, size in enumerate(sizes):
        for column in range(runs):
            log = source.log(size, rng)
            table, member = (fitted_q(source, log, each, layers + 1) for each in (Table(), closed))
            errors[row, column] = np.sum(true.mu * (table - true.q) ** 2)
            exceeded += true.bellman_error(member) > bernstein / size
            loss = best - evaluate_policy(true.mdp, table.argmax(axis=1)).start_value
            worst = max(worst, loss - 2 * layers * math.sqrt(reach * true.bellman_error(table)))
    typical = np.sqrt(errors.mean(axis=1))
    return Finding(
        [
            equal(
                "exponent of the rows in a table's error",
                measured=slope(sizes, typical),
                predicted=-0.5,
                tolerance=0.075,
            ),
            rarely(
                "fits from a closed finite class past Bernstein's bound",
                measured=exceeded / errors.size,
                predicted=delta,
                runs=errors.size,
            ),
            at_most("largest policy loss less 2 H sqrt(C) ||f - Tf||", measured=worst, predicted=0),
        ],
        f"Runs FQI {runs} times at each size on a random model of {layers} steps, with a table and with a closed "
        f"class of {closed.size} functions. The rate is measured. The two guarantees hold, but their constants are "
        "loose at these sizes.",
        lines(
            sizes,
            {"FQI with a table": typical},
            {"rows^(-1/2)": typical[0] * np.sqrt(sizes[0] / np.array(sizes))},
            xlabel="rows",
            ylabel="RMS error of q",
            logx=True,
            logy=True,
        ),
    )
