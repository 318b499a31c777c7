"""With nothing to control, realizability is enough."""

import math

import numpy as np
import polars as pl

from bellfit.instances.finite_classes import doubling_chain
from bellfit.logs.read import in_memory, read_log
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most
from bellfit.studies.frame.measures import fitted_q

STATEMENT = (
    "On an uncontrolled problem, regression on whole returns needs only realizability, and its error does not grow "
    "with the horizon."
)
SOURCE = "Slides, Checklist for a plausible construction"
KIND = "run"


def run(*, seed: int = 0, runs: int = 40, episodes: int = 2500, logged_mean: float = 0.5) -> Finding:
    """A `logged_mean` other than 0.5 stands for episodes that follow another policy than the one to be valued."""
    lengths = np.array([2, 4, 6, 8])
    errors = []
    for length in lengths.tolist():
        chain = doubling_chain(length, mean=logged_mean, step=0.01)
        squares = np.zeros(2)
        for number in range(runs):
            # The same seed at each length gives the same rewards, so only the length differs.
            steps = chain.frame(episodes * length, seed * runs + number, even=True)
            # Every episode passes every state, and only the last one pays.
            paid = steps.filter(state=length - 1).select("reward")
            returns = (
                steps.unique("state", maintain_order=True)
                .drop("reward")
                .join(paid, how="cross")
                .with_columns(terminated=pl.lit(True))
            )
            logs = (in_memory(read_log(rows, categorical=["state"])) for rows in (returns, steps))
            fits = [fitted_q(chain, log, chain.functions, length) for log in logs]
            squares += [np.max((fit[:length] - 0.5) ** 2) for fit in fits]
        errors.append(np.sqrt(squares / runs))
    regression, fitted = np.transpose(errors)
    # The chosen member is no farther from the mean return than the truth is.
    ceiling = 2 * math.sqrt(0.25 / episodes)
    return Finding(
        [
            at_most("Monte Carlo's largest RMS error at any length", measured=regression.max(), predicted=ceiling),
            at_least(
                "growth of FQI's error from 2 states to 8",
                measured=fitted[-1] / max(fitted[0], 1e-9),
                predicted=2**6 / 2,
            ),
        ],
        f"Fits the doubling chain's incomplete class to the same {episodes:,} episodes in two ways, {runs} times at "
        "each length.",
        lines(
            lengths,
            {"Monte Carlo": regression, "FQI": fitted},
            {"twice the standard error": ceiling},
            xlabel="length of the chain",
            ylabel="RMS error at the worst state",
            logy=True,
        ),
    )
