"""Optimism and randomised values explore deeply, and dithering does not."""

import numpy as np

from bellfit.instances.online.deep_sea import DeepSea
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most
from bellfit.workflows.explore import explore

STATEMENT = "UCBVI, LSVI-UCB and RLSVI solve deep sea within N^2 episodes, where epsilon-greedy is never paid."
SOURCE = "Proposal, Section 8; Osband and others (2020)"
KIND = "run"


def run(*, seed: int = 0, size: int = 14) -> Finding:
    methods = ("ucbvi", "lsvi-ucb", "rlsvi", "epsilon-greedy")
    episodes = 220
    runs = {
        name: explore(DeepSea(size, seed=seed), horizon=size, episodes=episodes, method=name, seed=seed)
        for name in methods
    }
    solved = [
        at_least(f"final return of {name}", measured=runs[name].returns[-1], predicted=DeepSea.optimum, tolerance=1e-9)
        for name in methods[:-1]
    ]
    return Finding(
        [
            *solved,
            at_most("paid episodes of epsilon-greedy", measured=(runs[methods[-1]].returns > 0.5).sum(), predicted=0),
        ],
        f"Deep sea of size {size} with shuffled actions, default settings and one-hot features. A random episode "
        f"is paid once in {2**size:,}. The defaults are far below the theory's constants, and carry no guarantee.",
        lines(
            np.arange(1, episodes + 1),
            {name: np.cumsum(DeepSea.optimum - each.returns) for name, each in runs.items()},
            xlabel="episode",
            ylabel="regret",
        ),
    )
