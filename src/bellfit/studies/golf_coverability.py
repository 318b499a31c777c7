"""GOLF's regret follows coverability, and not the number of states."""

import math

import numpy as np

from bellfit.instances.online.problems import Problem, combination_lock, needle_tree
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.measures.coverage import coverability
from bellfit.online.optimism import golf
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal

STATEMENT = "With a complete class, GOLF's regret grows with coverability, and not with the number of states."
SOURCE = "Proposal, Section 8; Xie, Foster, Bai, Jiang and Kakade (2023)"
KIND = "run"

_EPISODES = 160
_LONG_EPISODES = 2000  # enough for the bound to fall well below the regret of random play
_RUNS = 8
_HORIZON = 3


def _regret(problems: list[Problem], seed: int, episodes: int = _EPISODES) -> float:
    runs = [golf(each.mdp, each.functions, episodes=episodes, seed=seed + index) for index, each in enumerate(problems)]
    return float(np.mean([each.losses(run).sum() for each, run in zip(problems, runs, strict=True)]))


def run(*, seed: int = 0, exogenous: bool = True) -> Finding:
    seeds = range(seed * _RUNS, (seed + 1) * _RUNS)
    trees = [[needle_tree(depth, seed=each) for each in seeds] for depth in (2, 4, 6)]
    locks = [[combination_lock(_HORIZON, 2, 0.9, noise_bits=bits, seed=each) for each in seeds] for bits in (1, 4, 9)]
    tree_regrets = [_regret(family, seed) for family in trees]
    noisy, regrets = (locks, [_regret(family, seed) for family in locks]) if exogenous else (trees, tree_regrets)
    covers, tree_covers = ([coverability(family[0].mdp).value for family in kind] for kind in (noisy, trees))
    largest = noisy[-1][0]
    log_size = sum(math.log(len(layer)) for layer in largest.functions.layers)
    bound = _HORIZON * math.sqrt(covers[0] * _LONG_EPISODES * log_size)
    uniform = np.full(largest.functions.shape, 1 / largest.mdp.n_actions)
    random_regret = _LONG_EPISODES * (largest.optimum - evaluate_policy(largest.mdp, uniform).start_value)
    return Finding(
        [
            equal("coverability with the most states", measured=covers[-1], predicted=covers[0]),
            at_most(
                "regret with the most states over that with the fewest",
                measured=regrets[-1] / regrets[0],
                predicted=2.5,
            ),
            at_least(
                "regret at coverability 64 over that at 4", measured=tree_regrets[-1] / tree_regrets[0], predicted=4
            ),
            at_most(
                f"regret over {_LONG_EPISODES:,} episodes, against H sqrt(C T log F)",
                measured=_regret([largest], seed, _LONG_EPISODES),
                predicted=bound,
            ),
            at_least("the same for random play, as a control", measured=random_regret, predicted=bound),
        ],
        f"A lock gets noise that no action moves, which takes it from 4 to 1,024 states, and its class gets a decoy "
        f"for each bit. A tree's coverability goes from {tree_covers[0]:g} to {tree_covers[-1]:g}. The regret is "
        f"exact for each policy played, over {_EPISODES} episodes and {_RUNS} secrets. The factor 2.5 leaves room for "
        "the logarithm of the class's size. These instances illustrate the bound and do not prove it.",
        lines(
            [1, 2, 3],
            {"lock: 4, 32, 1,024 states": regrets, "tree: coverability 4, 16, 64": tree_regrets},
            xlabel="instance",
            ylabel="regret",
            logy=True,
        ),
    )
