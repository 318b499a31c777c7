"""A term that depends on the reservoir accounts for the linear regret."""

import math

import numpy as np

from bellfit.bandits.adversary import adversary_value
from bellfit.bandits.regret import moss_bound, simulate_runs
from bellfit.bandits.reservoirs import BetaReservoir, Source
from bellfit.bandits.worst_case import twin_reservoirs
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most

STATEMENT = "Beyond what further draws of arms could add, MOSS has sublinear relaxed regret on every reservoir."
SOURCE = "Proposal, Section 7"
KIND = "run"

_CONSTANT = 1


def _shares(source: Source, runs: int, pulls: int, seed: int) -> tuple[float, float, float]:
    """Return, for each pull, an upper bound on the relaxed regret, the instance's term, and sqrt(K / T)."""
    arms = round(pulls ** (1 / 3))
    total = simulate_runs(source, name="moss", checkpoints=[0, pulls], runs=runs, arms=arms, seed=seed)[:, 0].mean()
    adversary = adversary_value(source, pulls).high if source.noiseless else source.expected_best(pulls).sum()
    return (adversary - total) / pulls, moss_bound(source, pulls, arms)[0] / pulls, math.sqrt(arms / pulls)


def run(*, seed: int = 0, fixed_reservoir: bool = True, runs: int = 40) -> Finding:
    horizons = [1000, 10_000, 100_000]
    hard = np.array([_shares(twin_reservoirs(pulls)[1], runs, pulls, seed) for pulls in horizons])
    easy = np.array([_shares(BetaReservoir(), runs, pulls, seed) for pulls in horizons]) if fixed_reservoir else hard
    regrets, terms, rates = np.vstack([easy, hard]).T
    _, term, rate = easy[-1]
    return Finding(
        [
            at_most(
                "largest regret beyond the term, over sqrt(K T)",
                measured=((regrets - terms) / rates).max(),
                predicted=_CONSTANT,
            ),
            at_least(
                "the same for a new arm at every pull, as a control",
                measured=(BetaReservoir().expected_best(horizons[-1]).mean() - 1 / 2 - term) / rate,
                predicted=_CONSTANT,
            ),
            at_most(
                "fixed reservoir: regret a pull at T = 100,000 over that at 1,000",
                measured=easy[-1, 0] / easy[0, 0],
                predicted=0.5,
            ),
            at_least("hard reservoir: least term a pull", measured=hard[:, 1].min(), predicted=0.2),
        ],
        "MOSS runs on K = T^(1/3) drawn arms. Its relaxed regret is at most the sum over t of m_t - m_K, where m_t is "
        "the expected best of t means, plus a multiple of sqrt(K T). The proven multiple, 39, is more than any learner "
        f"could lose at these sizes, so the study demands {_CONSTANT}. The first term vanishes against T on the "
        "uniform reservoir and is linear on the hard one. The proposal does not state its terms: this one is "
        "bellfit's own, and whether it is tight is open.",
        lines(
            horizons,
            {"uniform reservoir": easy[:, 0], "hard reservoir": hard[:, 0]},
            {"its term, uniform": easy[:, 1], "its term, hard": hard[:, 1]},
            xlabel="pulls",
            ylabel="relaxed regret a pull",
            logx=True,
            logy=True,
        ),
    )
