"""Bounds under a hidden cause of known strength: how often they hold, how sharp they are, and what they cost."""

import sys
import time
from itertools import product

import numpy as np

import bellfit
from bellfit.instances.worlds.hidden import HiddenCause
from bellfit.ope.sensitivity import Sensitivity
from bellfit.workflows.scrutiny import Scrutiny

TREAT = bellfit.Always("treat")
EPISODES = {1: 2000, 4: 800, None: 200}
WORLDS = [HiddenCause(2.0, horizon, blurred=blurred) for horizon, blurred in product(EPISODES, (False, True))]


def log_of(world, episodes, seed):
    return bellfit.read_log(world.table(episodes, np.random.default_rng(seed)), **world.reading)


def holds(interval, truth):
    return interval.low is not None and interval.low <= truth <= interval.high


def coverage(runs=50):
    print("steps, blurred: runs that hold the truth, plain and at L; runs whose interval holds both sharp bounds")
    for world in WORLDS:
        truth = world.value(np.ones(1))
        sharp = [world.sharp_bound(np.ones(5, int), world.strength, side) for side in (-1, 1)]
        held = np.zeros(4, int)
        for seed in range(runs):
            log = log_of(world, EPISODES[world.horizon], seed)
            plain, wide = (bellfit.evaluate(log, TREAT, gamma=world.gamma, confounding=L) for L in (1, world.strength))
            gain = holds(wide.improvement, truth - world.value(None))
            both = all(holds(wide.value, end) for end in sharp)
            held += [holds(plain.value, truth), holds(wide.value, truth), both, gain]
        print(world.horizon, world.blurred, *held[:3], f"of {runs}; the improvement holds in {held[3]}", flush=True)


def sharpness(rows=200_000):
    print("steps, blurred, L: the sharp bounds, and the widths over theirs of the estimated bounds and of the interval")
    for world, strength in product(WORLDS, (2, 4)):
        log = log_of(world, rows // (world.horizon or 25), 0)
        result = bellfit.evaluate(log, TREAT, gamma=world.gamma, confounding=strength)
        low, high = (world.sharp_bound(np.ones(5, int), strength, side) for side in (-1, 1))
        widths = np.array([np.ptp(result.scrutiny.bounds.value), result.value.high - result.value.low]) / (high - low)
        print(world.horizon, world.blurred, strength, f"{low:.3f} to {high:.3f}", widths.round(3), flush=True)


def lasting(rows=100_000):
    print("steps, lasting: the plain estimate's error, and the least L whose estimated bounds reach the truth")
    for horizon, lasts in product((4, None), (False, True)):
        world = HiddenCause(2.0, horizon, lasting=lasts)
        truth = world.value(np.ones(1))
        result = bellfit.evaluate(log_of(world, rows // (horizon or 25), 0), TREAT, gamma=world.gamma)
        sensitivity = Sensitivity(result.evaluation, result.level)
        strengths = np.arange(1, 16, 0.05)
        needed = next((one for one in strengths if sensitivity.at(one)[1].value[0] <= truth), np.inf)
        print(horizon, lasts, f"{result.value.estimate - truth:.2f} {needed:.2f}", flush=True)


def robust(runs=20):
    print("steps, baseline: runs in which the policy is worse than the baseline, plain and at L; mean gains")
    for horizon, effect in product(EPISODES, (0.0, 0.8)):
        world = HiddenCause(2.0, horizon, effect, cost=0.3)
        steps = horizon or 1
        grid = {"severity": np.tile(np.arange(5), steps), "step": np.repeat(np.arange(steps), 5)}
        gains = np.zeros((runs, 2))
        for seed, (column, strength) in product(range(runs), enumerate((1, world.strength))):
            log = log_of(world, EPISODES[horizon], seed)
            result = bellfit.learn(log, gamma=world.gamma, baseline="wait", confounding=strength, seed=seed)
            treats = (np.array(result.policy.act(grid)) == "treat").reshape(steps, 5)
            gains[seed, column] = world.value(1.0 * treats) - world.value(np.zeros(1))
        print(horizon, effect, *(gains < -1e-9).sum(axis=0), f"of {runs}", gains.mean(axis=0).round(2), flush=True)


def cost():
    print("steps, blurred, rows: CPU seconds of evaluate, and what the breakdown point and the review add to the rest")
    for world, rows in product(WORLDS, (5000, 100_000)):
        log = log_of(world, rows // (world.horizon or 25), 0)
        whole = added = np.inf
        for _ in range(3):
            start = time.process_time()
            result = bellfit.evaluate(log, TREAT, gamma=world.gamma)
            middle = time.process_time()
            Scrutiny.of(result.evaluation, result.analysis, 0)
            whole = min(whole, middle - start)
            added = min(added, time.process_time() - middle)
        print(world.horizon, world.blurred, rows, f"{whole:.3f} {added:.3f} {added / (whole - added):.0%}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("coverage", "sharpness", "lasting", "robust", "cost"):
        globals()[name]()
