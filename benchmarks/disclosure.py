"""What a default policy file tells of the people in its log, beyond what it tells of others with the same states.

python benchmarks/disclosure.py
"""

from collections.abc import Callable
from itertools import product

import numpy as np
import polars as pl

import bellfit
from bellfit.base.arrays import Floats
from bellfit.policies.policy import Policy

RUNS = 20
OUTSIDERS = 10  # for each person
EFFECTS = (0.0, 0.25, 0.5)  # on the chance of a good outcome. At 0.5 the outcome is certain.

People = Callable[[np.random.Generator, int], tuple[pl.DataFrame, Floats]]  # states, and the better action's sign


def numbers(columns: int) -> People:
    def people(rng: np.random.Generator, count: int) -> tuple[pl.DataFrame, Floats]:
        x = rng.normal(size=(columns, count))
        return pl.DataFrame(x.T), np.sign(np.sin(2 * x[0]) + x[0] * x[1])

    return people


def categories(columns: int, levels: int) -> People:
    def people(rng: np.random.Generator, count: int) -> tuple[pl.DataFrame, Floats]:
        shares = np.arange(1.0, levels + 1) ** -1.5
        x = rng.choice(levels, (columns, count), p=shares / shares.sum())
        return pl.DataFrame(x.T), np.sign(np.sin(1 + 2.1 * x.sum(axis=0) + 1.7 * x[0] * x[-1]))

    return people


LOGS = {
    "2 numbers": (numbers(2), 200),
    "10 numbers": (numbers(10), 1000),
    "1 category of 300 levels": (categories(1, 300), 1000),
    "3 categories of 10 levels": (categories(3, 10), 3000),
}


def treated(rng: np.random.Generator, states: pl.DataFrame, lift: Floats) -> pl.DataFrame:
    action = rng.integers(2, size=len(states))
    return states.with_columns(action=action, reward=1 * (rng.random(len(states)) < 0.5 + lift * (2 * action - 1)))


def right_guesses(policy: Policy, table: pl.DataFrame) -> Floats:
    """Return how often `q` gives the outcome of a known action, and how often the counts give the action."""
    action = table["action"].to_numpy()
    outcome = policy.q(table)[np.arange(len(table)), action] > 0.5
    commonest = policy.counts(policy.encode(table)[0]).argmax(axis=1)
    return np.array([np.mean(outcome == table["reward"].to_numpy()), np.mean(commonest == action)])


def run(rng: np.random.Generator, people: People, count: int, effect: float) -> Floats:
    states, sign = people(rng, count)
    table = treated(rng, states, effect * sign)
    labels = [name for name, kind in states.schema.items() if kind.is_integer()]
    policy = bellfit.learn(bellfit.read_log(table, horizon=1, state=states.columns, categorical=labels)).policy
    is_rare = states.select(pl.len().over(states.columns) < 3).to_series()
    outsiders = [treated(rng, states, effect * sign).filter(is_rare) for _ in range(OUTSIDERS)]
    excess = right_guesses(policy, table.filter(is_rare)) - right_guesses(policy, pl.concat(outsiders))
    later, later_sign = people(rng, 20_000)
    return np.append(100 * excess, effect * np.mean(later_sign * (2 * np.array(policy.act(later)) - 1)))


def main() -> None:
    for (name, (people, count)), effect in product(LOGS.items(), EFFECTS):
        runs = [run(np.random.default_rng(seed), people, count, effect) for seed in range(RUNS)]
        outcome, action, gain = np.mean(runs, axis=0)
        print(f"{name}, effect {effect}: outcome {outcome:+.0f}, action {action:+.0f}, gain {gain:.3f}", flush=True)


if __name__ == "__main__":
    main()
