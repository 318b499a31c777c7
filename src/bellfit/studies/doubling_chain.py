"""Realizability does not keep FQI's error from growing exponentially."""

import numpy as np

from bellfit.batch.bellman import fqi
from bellfit.instances.finite_classes import doubling_chain
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, equal
from bellfit.studies.frame.measures import exact

STATEMENT = (
    "On a chain whose class holds the truth, FQI doubles an error of 0.001 at every state, and ends at 1.012 for a "
    "value of 0.5."
)
SOURCE = "Slides, How things go wrong"
KIND = "run"

_SLIDES = {10: 0.501, 9: 0.502, 3: 0.628, 2: 0.756, 1: 1.012}


def run(*, seed: int = 0, ones: int = 501, complete: bool = False) -> Finding:
    """The data hold `ones` ones in the 1,000 rows of the last state."""
    truth = doubling_chain(complete=complete)
    assert truth.functions is not None
    log = doubling_chain(mean=ones / 1000).log(10_000, seed=None)
    values = fqi(log, truth.functions, gamma=1).q({"state": range(10)})[:, 0]
    return Finding(
        [
            exact("distance of the truth from the class", np.abs(truth.functions.tables - truth.q).min(axis=0), 0),
            *(
                equal(f"value of state {state}", measured=values[state - 1], predicted=value)
                for state, value in _SLIDES.items()
            ),
        ],
        f"Runs fqi on 1,000 rows a state, with {ones} ones at the last. The slides give the figures but not the "
        "class, which is reconstructed. Each doubling is an exact tie, which the slides do not say; here ties go "
        "upward.",
        lines(np.arange(1, 11), {"FQI": values}, {"truth": truth.q[:10, 0]}, xlabel="state", ylabel="value"),
    )
