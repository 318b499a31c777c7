"""FQI's error against the inherent Bellman error of the class."""

import numpy as np

from bellfit.approx.finite import Finite
from bellfit.instances.finite_classes import doubling_chain
from bellfit.mdp.measures.completeness import finite_completeness
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal
from bellfit.studies.frame.measures import fitted_q, slope

STATEMENT = (
    "Among classes that all hold q*, FQI's error grows with the inherent Bellman error, so adding functions can hurt."
)
SOURCE = "Slides, Fix using a strong assumption"
KIND = "run"


def run(*, seed: int = 0, length: int = 8, ones: int = 501) -> Finding:
    """The data hold `ones` ones in the 1,000 rows of the last state."""
    logged = doubling_chain(length, mean=ones / 1000)
    log = logged.log(1000 * length, seed=None)
    inherent = []
    errors = []
    for doublings in range(1, length):
        chain = doubling_chain(length, doublings=doublings)
        assert chain.functions is not None
        inherent.append(finite_completeness(chain.mdp, chain.functions.listed().tables).error)
        errors.append(np.abs(fitted_q(logged, log, chain.functions, length) - chain.q).max())
    alone = Finite(chain.q[None])
    ceilings = abs(ones / 1000 - 0.5) + length * np.array(inherent)
    return Finding(
        [
            equal(
                "exponent of the inherent Bellman error in FQI's error",
                measured=slope(inherent, errors),
                predicted=1,
                tolerance=1e-6,
            ),
            at_most(
                "largest error, as a share of noise + H * inherent error",
                measured=(errors / ceilings).max(),
                predicted=1,
            ),
            equal(
                "error with q* as the only member",
                measured=np.abs(fitted_q(logged, log, alone, length) - chain.q).max(),
                predicted=0,
            ),
        ],
        "Runs FQI on the same data with classes of the doubling chain whose offsets stop growing after more and more "
        "states. Each holds the truth and has the same size. The inherent Bellman error is exact, in the sup norm.",
        lines(
            inherent,
            {"FQI": errors},
            {"noise + H * inherent error": ceilings},
            xlabel="inherent Bellman error",
            ylabel="largest error of q",
            logx=True,
            logy=True,
        ),
    )
