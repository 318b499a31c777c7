"""A log that covers a good policy replaces optimism."""

from dataclasses import replace

import numpy as np

from bellfit.instances.online.problems import combination_lock
from bellfit.online.classes import ValueClass
from bellfit.online.optimism import glow
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most

STATEMENT = "Given a log that covers the best policy, hybrid GLOW learns without optimism, and with less regret."
SOURCE = "Proposal, Section 8; Amortila, Foster, Jiang, Sekhari and Xie (2024)"
KIND = "run"


def run(*, seed: int = 0, expert_share: float = 0.5) -> Finding:
    episodes = 200
    online = []
    hybrid = []
    for each in range(3 * seed, 3 * seed + 3):
        lock = combination_lock(6, 4, seed=each)
        # A function worth 0 fits all unpaid episodes, so only optimism or a good log can get past it.
        layers = [np.concatenate([0 * layer[:1], layer]) for layer in lock.functions.layers]
        lock = replace(lock, functions=ValueClass.product(layers))
        log = lock.log(episodes, expert_share, seed=each)
        online.append(lock.losses(glow(lock.mdp, lock.functions, lock.weights, episodes=episodes, seed=each)))
        hybrid.append(lock.losses(glow(lock.mdp, lock.functions, lock.weights, episodes=episodes, log=log, seed=each)))
    alone = np.mean(online, axis=0).cumsum()
    helped = np.mean(hybrid, axis=0).cumsum()
    return Finding(
        [
            at_most(
                "regret with the log, against a quarter of that without", measured=helped[-1], predicted=alone[-1] / 4
            ),
            at_most("loss in the last episode", measured=np.max(hybrid, axis=0)[-1], predicted=0, tolerance=1e-9),
        ],
        "Three locks of 6 steps and 4 actions. Half of the log's episodes are optimal and half are uniform, so it "
        "covers the best policy with a constant of at most 2. The quarter is bellfit's own yardstick: the theory "
        "bounds the error, and does not compare the two forms.",
        lines(np.arange(1, episodes + 1), {"online": alone, "hybrid": helped}, xlabel="episode", ylabel="regret"),
    )
