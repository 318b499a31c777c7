"""Completeness mends the doubling chain."""

import numpy as np

from bellfit.batch.bellman import fqi
from bellfit.instances.finite_classes import doubling_chain
from bellfit.mdp.measures.completeness import finite_completeness
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, equal
from bellfit.studies.frame.measures import exact

STATEMENT = "Once the class is closed under the Bellman update, FQI's error on the chain no longer grows."
SOURCE = "Slides, Fix using a strong assumption"
KIND = "run"


def run(*, seed: int = 0, complete: bool = True) -> Finding:
    log = doubling_chain(mean=0.501).log(10_000, seed=None)
    problems = {"completed class": doubling_chain(complete=complete), "plain class": doubling_chain()}
    values = {name: fqi(log, each.functions, gamma=1).q({"state": range(10)})[:, 0] for name, each in problems.items()}
    short = doubling_chain(5, complete=complete)
    assert short.functions is not None
    return Finding(
        [
            equal(
                "inherent Bellman error, on 5 states",
                measured=finite_completeness(short.mdp, short.functions.listed().tables).error,
                predicted=0,
            ),
            exact("largest distance of a value from the data's mean, 0.501", values["completed class"], 0.501),
        ],
        "Runs fqi on the data of doubling-chain, after each state's menu has gained the values of the later states. "
        "The class's closure is checked member by member on a shorter chain, since the long one has 40 million "
        "members.",
        lines(np.arange(1, 11), values, {"truth": 0.5}, xlabel="state", ylabel="value"),
    )
