"""With nothing to control, realizability is enough."""

import math

import numpy as np

from bellfit.instances.finite_classes import doubling_chain
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most

STATEMENT = (
    "On an uncontrolled problem, regression on whole returns needs only realizability, and its error does not grow "
    "with the horizon."
)
SOURCE = "Slides, Checklist for a plausible construction"


def run(*, seed: int = 0, runs: int = 100, episodes: int = 2500, logged_mean: float = 0.5) -> Finding:
    """A `logged_mean` other than 0.5 stands for episodes that follow another policy than the one to be valued."""
    rng = np.random.default_rng(seed)
    lengths = np.array([2, 4, 6, 8, 10])
    errors = []
    for length in lengths.tolist():
        chain = doubling_chain(length, mean=logged_mean, step=0.01)
        squares = np.zeros(2)
        assert chain.functions is not None
        for _ in range(runs):
            counts = chain.counts(episodes * length, rng, even=True)
            sample = chain.sample(counts)
            returns = np.cumsum(sample.reward[::-1])[::-1]  # Every episode passes every state, in order.
            fits = chain.functions.bind(sample).fit(returns), chain.fqi(chain.functions, length, counts)
            squares += [np.max((fit[:length] - 0.5) ** 2) for fit in fits]
        errors.append(np.sqrt(squares / runs))
    regression, fitted = np.transpose(errors)
    # The chosen member is no farther from the mean return than the truth is.
    ceiling = 2 * math.sqrt(0.25 / episodes)
    return Finding(
        [
            at_most("Monte Carlo's largest RMS error at any length", measured=regression.max(), predicted=ceiling),
            at_least(
                "growth of FQI's error from 2 states to 10",
                measured=fitted[-1] / max(fitted[0], 1e-9),
                predicted=2**8 / 2,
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
