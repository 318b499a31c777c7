"""How often `read_log` refuses a log for a column written after the action, on leaky logs and on honest ones.

    python benchmarks/leaks.py [--runs 20] [--seed 0]

Each run draws the world's numbers, the size of the log, the logger, and whether the propensities are kept.
"""

import argparse

import gymnasium
import numpy as np
from tables import print_header, print_row

import bellfit
from bellfit.instances.worlds import borders, business, control, machine, many, operations, recording, tabular, wide

LEAKY = {
    "SecondOutcome": lambda rng: recording.SecondOutcome(rng.uniform(0.4, 1.2), rng.choice([0, 0.05])),
    "NoisyCopy": lambda rng: recording.NoisyCopy(rng.uniform(0.3, 1), np.exp(rng.uniform(np.log(0.05), np.log(1.5)))),
    "EndOfDay": lambda rng: recording.EndOfDay(rng.uniform(0.3, 1), rng.uniform(0.5, 0.95)),
    "Mediator": lambda rng: recording.Mediator(rng.uniform(0, 0.6), rng.uniform(0.4, 1), rng.uniform(-1.5, 1.5)),
}
PLAIN = [
    *(borders.Maze, borders.Overheating, machine.Machine, tabular.Garnet, wide.Furnace),
    *(business.Stock, business.Dosing, business.Offers, business.Pricing, business.Adverts),
    *(control.CartPole, control.Acrobot, control.MountainCar),
    *(many.CurvedConfounding, many.Drift, many.Catalogue, many.PriceLevels),
    *(operations.Queue, operations.Fishery, operations.Boiler, recording.Irrigation, recording.Dropout),
]
ENVIRONMENTS = ["CartPole-v1", "MountainCar-v0", "Acrobot-v1", "Blackjack-v1", "FrozenLake-v1"]


class Noiseless(recording.Irrigation):
    """The reward is a function of the state."""

    def step(self, state, action, rng):
        following, _, ended = super().step(state, action, rng)
        return following, -np.maximum(state["salt"] - 1, 0) - 0.2 * np.maximum(state["heat"], 0), ended


HONEST = {world.__name__: lambda rng, world=world: world() for world in PLAIN} | {
    "Noiseless": lambda rng: Noiseless(),
    "Tutoring": lambda rng: recording.Tutoring(rng.uniform(-0.6, 0.6), rng.uniform(0.15, 1), rng.uniform(-2, 2)),
    "Tutoring, no effect": lambda rng: recording.Tutoring(0, rng.uniform(0.15, 1), rng.uniform(-2, 2)),
}


def refusal(read, table):
    try:
        read(table)
    except bellfit.BellfitError as error:
        return str(error)
    return ""


def draw(world, rng, exploring):
    rows = np.exp(rng.uniform(np.log(1000), np.log(10_000)))
    logger = world.behaviour if rng.random() < 0.5 else world.following(world.habit, rng.choice(exploring))
    table = world.table(logger, max(10, int(rows / world.length)), rng)
    return table if isinstance(world, recording.Mediator) or rng.random() < 0.3 else table.drop("propensity")


def is_named(make, rng):
    world = make(rng)
    return f'column "{world.leak}"' in refusal(world.read, draw(world, rng, [0.3, 1.0]))


def is_refused(make, rng):
    world = make(rng)
    return bool(refusal(world.read, draw(world, rng, [0.01, 0.1, 1.0])))


def is_refused_from_gymnasium(name, rng):
    env = gymnasium.make(name)

    def rule(observation):
        return (env.action_space.n - 1) * int(np.ravel(observation)[-1] > 0)

    policy = rule if rng.random() < 0.7 else None
    table = bellfit.collect(env, policy, rows=1500, epsilon=rng.choice([0.02, 0.3]), seed=int(rng.integers(2**31)))
    return bool(refusal(bellfit.read_log, table))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    jobs = [("leaky", name, is_named, make, 4 * options.runs) for name, make in LEAKY.items()]
    jobs += [("honest", name, is_refused, make, options.runs) for name, make in HONEST.items()]
    jobs += [("honest", name, is_refused_from_gymnasium, name, options.runs // 2) for name in ENVIRONMENTS]
    totals = {"leaky": np.zeros(2, int), "honest": np.zeros(2, int)}
    print_header("kind", "world", "logs", "refused")
    for kind, name, job, subject, runs in jobs:
        refused = sum(job(subject, np.random.default_rng([options.seed, run, *name.encode()])) for run in range(runs))
        totals[kind] += (runs, refused)
        print_row(kind, name, runs, refused)
    for kind, total in totals.items():
        print_row(kind, "all", *total)


if __name__ == "__main__":
    main()
