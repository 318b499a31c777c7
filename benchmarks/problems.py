"""The calibration benchmark's problems, and the logs and targets drawn from each."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from optimum import best_policy

from bellfit.instances.worlds import borders, business, control, machine, many, operations, tabular

TUNED = {
    "Stock": business.Stock,
    "Garnet": tabular.Garnet,
    "Machine": machine.Machine,
    "Dosing": business.Dosing,
    "Offers": business.Offers,
    "Pricing": business.Pricing,
    "Adverts": business.Adverts,
    "Sepsis": tabular.Sepsis,
    "CartPole": control.CartPole,
    "Acrobot": control.Acrobot,
}
LATER = {"Queue": operations.Queue, "Fishery": operations.Fishery, "Boiler": operations.Boiler}
PROBLEMS = TUNED | LATER
CONTROL = ("CartPole", "Acrobot")

# Worlds with one setting each: their own behaviour and proposal, and so many episodes.
HARD = {
    "thin wall": (borders.Maze, 250),
    "slanted wall": (partial(borders.Maze, slant=0.45), 250),
    "curved wall": (partial(borders.Maze, slant=-0.1, bend=1.2), 250),
    "failure limit": (borders.Overheating, 200),
    "curved confounding": (many.CurvedConfounding, 20_000),
    "1,000 idle shops": (partial(many.Drift, shops=1000), 100),
    "300 shops that matter": (partial(many.Drift, shops=300, shop_effect=0.5), 500),
    "500 idle columns": (partial(many.Drift, idle_columns=500), 150),
    "60 items": (many.Catalogue, 6000),
    "50 prices": (many.PriceLevels, 4000),
}


@dataclass(frozen=True)
class Setting:
    episodes: int
    exploring: float  # the chance that the behaviour acts uniformly, and not by the world's habit
    target: str  # the rule that the target follows
    target_exploring: float
    runs: int


SETTINGS = {
    "close": Setting(500, 0.6, "habit", 0.4, 20),
    "covered": Setting(500, 0.6, "proposal", 0.1, 30),
    "random": Setting(500, 1.0, "proposal", 0.0, 20),
    "small": Setting(50, 0.6, "proposal", 0.1, 30),
    "large": Setting(20_000, 0.6, "proposal", 0.1, 2),
    "narrow": Setting(500, 0.05, "proposal", 0.0, 20),
    "out of reach": Setting(500, 0.0, "proposal", 0.0, 10),
}
WELL_COVERED = ("close", "covered", "large")


@cache
def world_of(name):
    return PROBLEMS[name]() if name in PROBLEMS else HARD[name][0]()


def episodes_of(name, episodes):
    """Scale the count to the episodes' length: one-step and intensive-care logs get more, control logs fewer."""
    scale = 10 if name in ("Adverts", "Sepsis") else 0.25 if name in CONTROL else 1
    return int(np.clip(episodes * scale, 50, 1500 if name in CONTROL else 20_000))


def behaviour_of(name, exploring):
    world = world_of(name)
    if name == "Sepsis" and 0.5 < exploring < 1:
        return world.clinicians
    return world.following(world.habit, exploring)


def target_of(name, setting):
    world = world_of(name)
    if name == "Sepsis" and setting.exploring == 0.6:
        # Lean from the clinicians' own choices towards the rule, among the actions that they use.
        rule, lean = world.following(getattr(world, setting.target)), 0.2 if setting.target == "habit" else 0.6
        return lambda state: leaning(world.clinicians(state), rule(state), lean)
    return world.following(getattr(world, setting.target), setting.target_exploring)


def leaning(usual, preferred, lean):
    pull = lean * preferred * (usual > 0)
    return pull + (1 - pull.sum(axis=1, keepdims=True)) * usual


def true_value(name, policy, episodes, seed=0):
    """Exact for a finite model, and otherwise the mean of so many simulated episodes."""
    world = world_of(name)
    if hasattr(world, "exact_value"):
        return world.exact_value(policy)
    episodes *= {"Adverts": 40, "Pricing": 5, "Offers": 4, "CartPole": 0.1, "Acrobot": 0.2}.get(name, 1)
    return float(world.returns(policy, int(episodes), np.random.default_rng(seed)).mean())


@cache
def behaviour_value(name, exploring):
    return true_value(name, behaviour_of(name, exploring), 60_000)


@cache
def target_value(name, setting):
    return true_value(name, target_of(name, setting), 60_000)


@cache
def optimal_value(name):
    return true_value(name, best_policy(world_of(name)), 60_000)


@cache
def own_values(name):
    """Return the true values of a world's proposal and of its own behaviour."""
    world = world_of(name)
    episodes = {"500 idle columns": 10_000}.get(name, 400_000 if world.horizon else 40_000)
    return [true_value(name, policy, episodes) for policy in (world.following(world.proposal), world.behaviour)]
