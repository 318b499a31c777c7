"""How often a policy's own episodes are recognised, a fresh log is refused, and noise shows a gain.

python benchmarks/recognition.py
"""

from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from sklearn.neighbors import KNeighborsRegressor

import bellfit
from bellfit.logs.dataset import Dataset
from bellfit.logs.read import in_memory
from bellfit.policies.provenance import Provenance

RUNS = 30
FITS = 200
FIRST_STATES = (1, 4, 300, 0)  # 0 for a number that never repeats
EPISODES = (100, 400, 3000)
KINDS = {
    "binary, 1 step": (1, False),
    "binary, 10 steps": (10, False),
    "amounts, 1 step": (1, True),
    "amounts, 10 steps": (10, True),
}
PLAIN_LOGS = ((1, 4), (4, 2), (16, 2))  # states and actions
MIXES = ((1, 0.25), (1, 1), (1, 4), (0.5, 0.5), (0, 2))  # old and new episodes, as shares of the old log


def coin_flips(
    rng: np.random.Generator,
    levels: int,
    episodes: int,
    steps: int,
    first: int = 0,
    amounts: bool = False,
    actions: int = 2,
) -> pl.DataFrame:
    episode, step = np.indices((episodes, steps)).reshape(2, -1)
    x = rng.integers(levels, size=len(step)) if levels else rng.normal(size=len(step))
    action = rng.integers(actions, size=len(step))
    reward = rng.normal(100, 30, len(step)).round(2) if amounts else rng.integers(2, size=len(step))
    return pl.DataFrame({"episode": first + episode, "step": step, "x": x, "action": action, "reward": reward})


def shuffled(rng: np.random.Generator, table: pl.DataFrame) -> pl.DataFrame:
    numbers = pl.Series(rng.permutation(table["episode"].to_numpy().max() + 1) + 10**6)
    return table.with_columns(episode=pl.lit(numbers).gather(pl.col("episode")))


def read(table: pl.DataFrame, categorical: tuple[str, ...] = ()) -> Any:
    return in_memory(bellfit.read_log(table, state="x", categorical=categorical, ends="terminated"))


def outcomes(rng: np.random.Generator, levels: int, episodes: int, steps: int, amounts: bool) -> dict[str, bool]:
    """Return, for each kind of later log, whether the guard did right."""
    grown = coin_flips(rng, levels, episodes, steps + 1, amounts=amounts)
    old = grown.filter(pl.col("step") < steps)
    new = coin_flips(rng, levels, episodes, steps, episodes, amounts)
    log = read(old)
    provenance = Provenance.of_fit(log)

    def left_out(table: pl.DataFrame) -> int:
        later = read(table)
        found = provenance.found_in(Dataset.of(later), log.schema)
        assert found is not None
        return int(later.episodes if found.more_are_hidden else found.episodes[0].sum())

    both = pl.concat([old, new])
    return {
        "fresh": left_out(coin_flips(rng, levels, episodes, steps, amounts=amounts)) <= episodes / 20,
        "grown": left_out(pl.concat([grown, new])) >= episodes,
        "renumbered": left_out(both.with_columns(pl.col("episode") + 10**6)) >= episodes,
        "half kept": left_out(both.filter(pl.col("episode") >= episodes // 2)) >= episodes // 2,
        "shuffled": left_out(shuffled(rng, both)) >= episodes,
    }


def gains(rng: np.random.Generator, levels: int, actions: int, method: str) -> list[bool]:
    """Return, for each mix of old and new episodes under new numbers, whether a policy of noise shows a gain."""
    episodes = 400
    old = coin_flips(rng, levels, episodes, 1, actions=actions)
    policy = bellfit.learn(read(old, ("x",)), method=method).policy
    shown = []
    for kept, added in MIXES:
        new = coin_flips(rng, levels, int(added * episodes), 1, episodes, actions=actions)
        later = shuffled(rng, pl.concat([old.head(int(kept * episodes)), new]))
        shown.append(bellfit.evaluate(read(later, ("x",)), policy).improves)
    return shown


def memorise(frame: pl.DataFrame) -> Callable[[pl.DataFrame], Any]:
    arms = [frame.filter(action=action) for action in (0, 1)]
    models = [KNeighborsRegressor(1).fit(arm.select("x").to_numpy(), arm["reward"]) for arm in arms]
    return lambda states: np.argmax([model.predict(states.select("x").to_numpy()) for model in models], axis=0)


def main() -> None:
    rng = np.random.default_rng(0)
    for levels, (name, (steps, amounts)) in product(FIRST_STATES, KINDS.items()):
        right: Counter[str] = Counter()
        for episodes, _ in product(EPISODES, range(RUNS)):
            right.update({kind: int(one) for kind, one in outcomes(rng, levels, episodes, steps, amounts).items()})
        print(f"{levels or 'distinct'} first states, {name}, of {len(EPISODES) * RUNS} runs: {dict(right)}", flush=True)
    for (levels, actions), method in product(PLAIN_LOGS, ("auto", "table")):
        counts = np.sum([gains(rng, levels, actions, method) for _ in range(FITS)], axis=0)
        print(
            f"{levels} states, {method}, gains in {FITS} runs: {dict(zip(MIXES, counts.tolist(), strict=True))}",
            flush=True,
        )
    claims = sum(bellfit.evaluate(read(coin_flips(rng, 0, 400, 1)), fit=memorise).improves for _ in range(FITS))
    print(f"a cross-fitted memoriser claims a gain on noise in {claims} of {FITS} runs")


if __name__ == "__main__":
    main()
