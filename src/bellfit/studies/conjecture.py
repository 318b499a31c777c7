"""The slides' conjecture is true."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bellfit.base.arrays import Ints
from bellfit.instances.finite_classes import BAD, FAMILIES, GOOD, MIDDLE, START, UNSEEN, hidden_share
from bellfit.instances.offline import OfflineProblem
from bellfit.mdp.measures.coverage import stepwise_concentrability
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, equal
from bellfit.studies.frame.measures import exact, rarely, same_data

STATEMENT = "Realizability and bounded concentrability are not enough: the rows needed grow with the number of states."
SOURCE = "Slides, conjecture; Foster, Krishnamurthy, Simchi-Levi and Xu (2022)"
KIND = "run"


def _likelier_family(problem: OfflineProblem, rows: Ints) -> int:
    """Weigh the two families on some rows of `problem.law`, as if each middle state were hidden independently."""
    state, action, reward, following, _ = problem.law.take(rows)
    if (state == UNSEEN).any():
        return int(reward[state == UNSEEN][0] == 1)
    entered = (state == START) & (action == 1)
    left = state >= MIDDLE
    named = np.unique(np.where(entered, following, state)[entered | left], return_inverse=True)[1]
    kinds = (entered, left & (following == GOOD), left & (following == BAD), left & (following == UNSEEN))
    entries, good, bad, unseen = (np.bincount(named, kind[entered | left]) for kind in kinds)
    scores = []
    for share, to_good, to_unseen in FAMILIES:
        hidden = share ** (1 - entries) * to_good**good * (1 - to_good) ** bad * (unseen == 0)
        plain = (1 - share) * to_unseen**unseen * (1 - to_unseen) ** bad * (entries + good == 0)
        scores.append(np.log(hidden + plain).sum())
    return int(scores[1] > scores[0] + 1e-9)


def _repeat_probability(problem: OfflineProblem, rows: int) -> float:
    """Bound the chance that two of the rows name the same middle state."""
    law = problem.law
    named = np.bincount(np.maximum(law.state, law.next_state), law.probability)[MIDDLE:]
    return math.comb(rows, 2) * float(named @ named)


def run(
    *,
    seed: int = 0,
    runs: int = 1000,
    rows: int = 100,
    sizes: Sequence[int] = (16, 128, 1024, 8192, 65_536),
    coverage: float = 0.0,
) -> Finding:
    rng = np.random.default_rng(seed)
    accuracies = []
    ceilings = []
    for size in sizes:
        pair = [hidden_share(family, size, coverage=coverage) for family in (0, 1)]
        right = 0
        for family, problem in enumerate(pair):
            datasets = rng.choice(len(problem.law.state), (runs, rows), p=problem.law.probability)
            right += sum(_likelier_family(problem, dataset) == family for dataset in datasets)
        accuracies.append(right / (2 * runs))
        ceilings.append(min(1, (1 + sum(_repeat_probability(problem, rows) for problem in pair)) / 2))

    small = [hidden_share(family, 8, coverage=coverage) for family in (0, 1)]
    assert small[0].functions is not None
    # A row is its state's kind, and where that leads. Which middle state it names is uniform in both families.
    blind = [
        replace(problem, features=np.minimum(np.arange(problem.mdp.n_states), MIDDLE)[:, None] * 1.0)
        for problem in small
    ]
    return Finding(
        [
            exact("distance of the two q* from the class", [problem.q for problem in small], small[0].functions.tables),
            equal(
                "concentrability",
                measured=max(stepwise_concentrability(p.mdp, p.mu).value for p in small),
                predicted=16,
            ),
            at_least(
                "loss of the wrong first action",
                measured=min(np.ptp(problem.q[START]) for problem in small),
                predicted=1,
            ),
            same_data(blind, aliased=True),
            at_least(f"accuracy with {sizes[0]} middle states, as a control", measured=accuracies[0], predicted=0.75),
            rarely(f"accuracy with {sizes[-1]:,}", measured=accuracies[-1], predicted=ceilings[-1], runs=2 * runs),
        ],
        "An experiment cannot prove a lower bound, and this instance is a reconstruction. With two functions and "
        "concentrability 16, the two families give exactly the same rows, once the middle states' names are left "
        "out. Names tell them apart only when one shows twice, and that chance bounds any learner. A likelihood test "
        f"with {rows} rows falls to a coin toss as the states multiply.",
        lines(
            sizes,
            {"likelihood test": accuracies},
            {"bound on any learner": ceilings},
            xlabel="middle states",
            ylabel="chance to choose the right action",
            logx=True,
        ),
    )
