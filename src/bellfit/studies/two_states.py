"""Infinite data, linear values and well-spread features are not enough."""

import numpy as np

from bellfit.instances.linear_evaluation import lstd_factor, two_states
from bellfit.studies.frame.finding import Finding, at_least, equal
from bellfit.studies.frame.measures import exact, lstd_errors, same_data

STATEMENT = (
    "Off-policy evaluation can be impossible with infinite data, exactly linear values and a well-conditioned "
    "covariance."
)
SOURCE = "Proposal, Section 6; Amortila, Jiang and Xie (2020)"
KIND = "exact"


def run(*, seed: int = 0, gamma: float = 0.9, coverage: float = 0.0) -> Finding:
    family = [two_states(reward, gamma, coverage=coverage) for reward in (0, 1)]
    features = np.asarray(family[1].features)
    mended = lstd_errors(two_states(1, gamma, coverage=0.01), 100)
    return Finding(
        [
            same_data(family),
            exact("largest |v - phi . theta|", family[1].q, features / (1 - gamma)),
            at_least(
                "second moment of the feature",
                measured=np.sum(family[1].mu * features**2),
                predicted=gamma**2,
                tolerance=1e-9,
            ),
            equal("least singular value of LSTD's matrix", measured=lstd_factor(family[1]).sigma_min, predicted=0),
            equal(
                "error that no estimator avoids",
                measured=(family[1].q[0, 0] - family[0].q[0, 0]) / 2,
                predicted=gamma / (2 - 2 * gamma),
            ),
            exact("error of lstd with 1% of the data at the second state", mended, 0),
        ],
        "The two laws of a row are compared exactly and are the same, so any estimator errs on one problem by half the "
        "difference of their values. For this pair that is a complete argument.",
    )
