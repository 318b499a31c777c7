"""How often a policy's own episodes are recognised, a fresh log is refused, and a cross-fitted memoriser gains.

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
SHAPES = ((100, 1), (400, 3), (3000, 1))  # episodes and steps


def coin_flips(rng: np.random.Generator, levels: int, episodes: int, steps: int, first: int = 0) -> pl.DataFrame:
    episode, step = np.indices((episodes, steps)).reshape(2, -1)
    x = rng.integers(levels, size=len(step)) if levels else rng.normal(size=len(step))
    action, reward = rng.integers(2, size=(2, len(step)))
    return pl.DataFrame({"episode": first + episode, "step": step, "x": x, "action": action, "reward": reward})


def read(table: pl.DataFrame) -> Any:
    return in_memory(bellfit.read_log(table, state="x", ends="terminated"))


def outcomes(rng: np.random.Generator, levels: int, episodes: int, steps: int) -> dict[str, bool]:
    """Return, for each kind of later log, whether the guard did right."""
    grown = coin_flips(rng, levels, episodes, steps + 1)
    old = grown.filter(pl.col("step") < steps)
    new = coin_flips(rng, levels, episodes, steps, episodes)
    log = read(old)
    provenance = Provenance.of_fit(log)

    def left_out(table: pl.DataFrame) -> int:
        later = read(table)
        found = provenance.found_in(Dataset.of(later), log.schema)
        assert found is not None
        return int(later.episodes if found.more_are_hidden else found.episodes[0].sum())

    both = pl.concat([old, new])
    shuffled = pl.lit(pl.Series(rng.permutation(2 * episodes) + 10**6)).gather(pl.col("episode"))
    return {
        "fresh": left_out(coin_flips(rng, levels, episodes, steps)) <= episodes / 20,
        "grown": left_out(pl.concat([grown, new])) >= episodes,
        "renumbered": left_out(both.with_columns(pl.col("episode") + 10**6)) >= episodes,
        "half kept": left_out(both.filter(pl.col("episode") >= episodes // 2)) >= episodes // 2,
        "shuffled": left_out(both.with_columns(episode=shuffled)) >= episodes,
    }


def memorise(frame: pl.DataFrame) -> Callable[[pl.DataFrame], Any]:
    arms = [frame.filter(action=action) for action in (0, 1)]
    models = [KNeighborsRegressor(1).fit(arm.select("x").to_numpy(), arm["reward"]) for arm in arms]
    return lambda states: np.argmax([model.predict(states.select("x").to_numpy()) for model in models], axis=0)


def main() -> None:
    rng = np.random.default_rng(0)
    for levels in FIRST_STATES:
        right: Counter[str] = Counter()
        for shape, _ in product(SHAPES, range(RUNS)):
            right.update({kind: int(is_right) for kind, is_right in outcomes(rng, levels, *shape).items()})
        print(f"{levels or 'distinct'} first states, of {len(SHAPES) * RUNS} runs: {dict(right)}", flush=True)
    gains = sum(bellfit.evaluate(read(coin_flips(rng, 0, 400, 1)), fit=memorise).improves for _ in range(FITS))
    print(f"a cross-fitted memoriser claims a gain on noise in {gains} of {FITS} runs")


if __name__ == "__main__":
    main()
