"""A term that depends on the reservoir accounts for the linear regret."""

import numpy as np

from bellfit.bandits.adversary import adversary_value
from bellfit.bandits.regret import moss_bound, simulate_runs
from bellfit.bandits.reservoirs import BetaReservoir, Source
from bellfit.bandits.worst_case import twin_reservoirs
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most

STATEMENT = "Beyond what further draws of arms could add, MOSS has sublinear relaxed regret on every reservoir."
SOURCE = "Proposal, Section 7"


def _shares(source: Source, pulls: int, seed: int) -> tuple[float, float, float]:
    """Return, for each pull, an upper bound on MOSS's relaxed regret, the instance's term and the sublinear term."""
    arms = round(pulls ** (1 / 3))
    total = simulate_runs(source, "moss", [0, pulls], 40, arms, seed=seed)[:, 0].mean()
    adversary = adversary_value(source, pulls).high if source.noiseless else source.expected_best(pulls).sum()
    draws, search = moss_bound(source, pulls, arms)
    return (adversary - total) / pulls, draws / pulls, search / pulls


def run(*, seed: int = 0, fixed_reservoir: bool = True) -> Finding:
    horizons = [1000, 10_000, 100_000]
    hard = np.array([_shares(twin_reservoirs(pulls)[1], pulls, seed) for pulls in horizons])
    easy = np.array([_shares(BetaReservoir(), pulls, seed) for pulls in horizons]) if fixed_reservoir else hard
    both = np.vstack([easy, hard])
    return Finding(
        [
            at_most(
                "largest regret over its bound", measured=(both[:, 0] / both[:, 1:].sum(axis=1)).max(), predicted=1
            ),
            at_most(
                "regret a pull beyond the term, at T = 100,000",
                measured=(both[:, 0] - both[:, 1])[[2, 5]].max(),
                predicted=0.02,
            ),
            at_most(
                "fixed reservoir: regret a pull at T = 100,000 over that at 1,000",
                measured=easy[-1, 0] / easy[0, 0],
                predicted=0.5,
            ),
            at_least("hard reservoir: least term a pull", measured=hard[:, 1].min(), predicted=0.2),
        ],
        "MOSS runs on K = T^(1/3) drawn arms. Its relaxed regret is at most the sum over t of m_t - m_K, where m_t is "
        "the expected best of t means, plus 39 sqrt(K T) + K. The first term vanishes against T on the uniform "
        "reservoir and is linear on the hard one. The constant 39 is loose, so the second check is the sharper. The "
        "proposal does not state its terms: this one is bellfit's own, and whether it is tight is open.",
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
