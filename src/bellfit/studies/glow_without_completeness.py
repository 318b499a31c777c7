"""GLOW learns where incompleteness defeats GOLF."""

import numpy as np

from bellfit.instances.online.problems import incomplete_class
from bellfit.online.optimism import glow, golf
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal

STATEMENT = "Value and weight realizability let GLOW succeed where the class is incomplete and GOLF fails."
SOURCE = "Proposal, Section 8; Amortila, Foster, Jiang, Sekhari and Xie (2024)"
KIND = "run"


def run(*, seed: int = 0, has_ratios: bool = True) -> Finding:
    problem = incomplete_class()
    episodes = 400
    seeds = range(5 * seed, 5 * seed + 5)
    weights = [table * has_ratios for table in problem.weights]
    mdp = problem.mdp
    functions = problem.functions
    stuck = np.array([problem.losses(golf(mdp, functions, episodes=episodes, seed=each)) for each in seeds])
    freed = np.array([problem.losses(glow(mdp, functions, weights, episodes=episodes, seed=each)) for each in seeds])
    return Finding(
        [
            at_least(
                "GOLF's median loss an episode", measured=np.median(stuck.mean(axis=1)), predicted=0.3, tolerance=0.01
            ),
            equal("GLOW's suboptimal episodes", measured=(freed > 1e-9).sum(axis=1).max(), predicted=25),
            at_most("GLOW's loss in the last episode", measured=freed[:, -1].max(), predicted=0, tolerance=1e-9),
        ],
        "The class holds Q* and one rival, whose backup it lacks. GOLF's squared loss prefers the rival on its own "
        "data. GLOW's statistic grows by 0.1125 an episode and passes log(240) / 2 after 25. The instance and "
        "constants are bellfit's own; with the published ones GLOW would need tens of thousands of episodes.",
        lines(
            np.arange(1, episodes + 1),
            {"GOLF": stuck.mean(axis=0).cumsum(), "GLOW": freed.mean(axis=0).cumsum()},
            xlabel="episode",
            ylabel="regret",
        ),
    )
