"""Under stronger coverage, realizability alone is enough."""

import numpy as np

from bellfit.batch.bvft import bvft_choice
from bellfit.instances.offline import OfflineProblem
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.completeness import finite_completeness
from bellfit.studies.frame.charts import bars
from bellfit.studies.frame.finding import Finding, at_least
from bellfit.studies.frame.measures import mostly, rarely

STATEMENT = (
    "When the data cover every transition's successors, the tournament BVFT finds q* among candidates that are not "
    "closed."
)
SOURCE = "Slides, conjecture; Xie and Jiang (2021)"
KIND = "run"

_GAMMA = 0.9
_GROUPS = 8


def _problem(states: int, rng: np.random.Generator) -> OfflineProblem:
    """A pair leads to a mix of groups, and uniformly into a group, so P(s' | s, a) is at most 8 mu(s')."""
    group = np.arange(states) % _GROUPS
    moves = rng.dirichlet(np.full(_GROUPS, 0.5), (states, 2))[:, :, group] / (states // _GROUPS)
    rewards = np.linspace(0, 0.8, _GROUPS)[group, None] + rng.uniform(0, 0.2, (states, 2))
    return OfflineProblem(FiniteMDP(moves, rewards, _GAMMA), np.full((states, 2), 0.5 / states))


def run(*, seed: int = 0, runs: int = 40, rows: int = 5000, states: int = 200, realizable: bool = True) -> Finding:
    rng = np.random.default_rng(seed)
    wins = {"BVFT": 0.0, "least TD error": 0.0}
    distances = []
    for _ in range(runs):
        problem = _problem(states, rng)
        truth = problem.q
        mean = problem.q.mean()
        rivals = [mean + share * (truth - mean) for share in (0, 0.6, 1.5)]
        rivals += [truth + 0.1 * rng.normal(size=truth.shape), truth + 1, _problem(states, rng).q]
        tables = np.array(rivals + [truth] * realizable)
        drawn = np.repeat(np.arange(len(problem.law.state)), problem.counts(rows, rng))
        state, action, reward, following, _ = problem.law.take(drawn)
        q = tables[:, state, action]
        targets = reward + _GAMMA * tables.max(axis=2)[:, following]
        for name, choice in zip(
            wins, (bvft_choice(q, targets), np.mean((q - targets) ** 2, axis=1).argmin()), strict=True
        ):
            wins[name] += np.allclose(tables[choice], truth) / runs
        distances.append(finite_completeness(problem.mdp, tables).error)
    return Finding(
        [
            at_least("least inherent Bellman error of the candidates", measured=min(distances), predicted=0.01),
            mostly("BVFT picks q*", measured=wins["BVFT"], predicted=0.95, runs=runs),
            rarely("the least TD error picks q*", measured=wins["least TD error"], predicted=0.05, runs=runs),
        ],
        f"On {runs} random models, picks among {len(tables)} candidates from {rows:,} rows. The rivals are shrunk, "
        "stretched, shifted, noisy or from another model. It shows that the method works here; the published sample "
        "size is far larger.",
        bars(list(wins), {"picks q*": list(wins.values())}, ylabel="share of models"),
    )
