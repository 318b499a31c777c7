"""DELPHI and TensorPlan: expert queries, samples, time, and bellfit's share of it.

    python benchmarks/planning.py [baselines] [ordinary] [evidence] [exact] [noisy] [tensorplan] [overhead] [--seeds N]

`baselines` and `ordinary` take five to ten minutes, and each
other part under two.
"""

import argparse
import math
import signal
import statistics
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from ordinary import problems
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from tables import print_header, print_row

import bellfit
from bellfit.instances.planning.examples import BENCHMARKS
from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.imitation import METHODS
from bellfit.planning.lookahead import play
from bellfit.planning.scores import Scored
from bellfit.planning.tensorplan import iteration_bound
from bellfit.simulators.access import with_resets

LEARNERS = {
    "look ahead": None,
    "tree": DecisionTreeClassifier(),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(C=100, max_iter=1000)),
}
MAX_DAGGER = 300
RIVALS = ("cloning", "dagger", "aggrevate")


def spread(values):
    low, middle, high = (
        f"{x:,.0f}" if x < math.inf else "never" for x in np.quantile(values, [0, 0.5, 1], method="lower")
    )
    return middle if low == high else f"{middle} ({low} to {high})"


def run_delphi(world, seed, env=None, **budgets):
    return bellfit.delphi(
        env or world.simulator(),
        world.features,
        world.expert,
        horizon=world.horizon,
        gamma=world.gamma,
        stationary=world.stationary,
        bound=world.bound,
        deterministic=world.deterministic,
        seed=seed,
        **budgets,
    )


def chooser(policy):
    if isinstance(policy, Scored):
        return policy.choose
    return lambda rows: int(np.abs(rows[:, 0] + rows[:, 1:] @ policy.theta).argmin())


def queries_needed(world, method, seed, most):
    """The first budget, in steps of 15%, whose true loss is within 1% of the expert's value. An oracle stops it."""
    settings = {"horizon": world.horizon, "stationary": world.stationary, "exact_rows": world.rows, "seed": seed}
    imitator = METHODS[method](world.simulator(), world.features, world.expert, **settings)
    enough, budget = 0.01 * abs(world.expert_value), 1
    while budget <= most:
        if any(world.exact_loss(chooser(policy), enough) <= enough for policy in imitator.learn(budget)):
            return imitator.meter.expert_queries
        if imitator.meter.expert_queries < budget:
            break  # It has run out of new states to ask about.
        budget = max(budget + 1, int(budget * (1.02 if method == "lstd" else 1.15)))
    return math.inf


def baselines(seeds):
    print_header("instance", "DELPHI", "its worst loss", "its samples", *METHODS, "DELPHI / best of the first three")
    ratios = []
    for name, make in BENCHMARKS.items():
        worlds = [make(seed) for seed in range(seeds or 5)]
        plans = [run_delphi(world, seed) for seed, world in enumerate(worlds)]
        most = 3000 if name == "hashed" else 600
        needed = {
            each: [queries_needed(world, each, seed, most) for seed, world in enumerate(worlds)] for each in METHODS
        }
        queries = [plan.expert_queries for plan in plans]
        ratios.append(statistics.median(queries) / min(statistics.median(needed[each]) for each in RIVALS))
        loss = max(world.loss(plan) for world, plan in zip(worlds, plans, strict=True))
        samples = statistics.median(plan.samples for plan in plans)
        counts = map(spread, needed.values())
        print_row(name, spread(queries), f"{loss:.3f}", f"{samples:.1e}", *counts, f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")
    print("Never: not within 600 queries (3,000 on hashed), or before it ran out of new states.")


def reaches(problem, policy, target, episodes=20):
    """Say whether the mean return is at least the target, giving up early on one that is far below."""
    simulator = with_resets(problem.env(), np.random.default_rng(0))
    returns = []
    for _ in range(episodes):
        returns.append(play(simulator, policy, policy.task.start(simulator), problem.horizon).discounted_return)
        if len(returns) >= 2 and np.mean(returns) + 3 * np.std(returns) < target:
            return False
    return np.mean(returns) >= target


def dagger_queries(problem, classifier, target, seed, most):
    """The first budget, in steps of 15%, that reaches the target. An oracle stops it."""
    settings = {"horizon": problem.horizon, "stationary": True, "classifier": classifier, "seed": seed}
    imitator = METHODS["dagger"](problem.env(), problem.features, problem.expert, **settings)
    budget = 1
    while budget <= most:
        if reaches(problem, imitator.learn(budget)[0], target):
            return imitator.meter.expert_queries
        if imitator.meter.expert_queries < budget:
            break
        budget = max(budget + 1, int(1.15 * budget))
    return math.inf


def ordinary(seeds):
    """Features as people write them. The gain is over the better of random play and the best constant action."""
    print_header("environment", "least share of the gain", "queries", "to check", "CPU seconds", *LEARNERS, "ratio")
    ratios = []
    total_ratios = []
    for problem in problems():
        actions = problem.env().action_space.n
        rng = np.random.default_rng(0)
        naive = [partial(lambda *_, action: action, action=action) for action in range(actions)]
        floor = max(problem.mean_return(act, 20) for act in [*naive, lambda *_, r=rng, n=actions: r.integers(n)])
        gain = problem.mean_return(lambda _, *seen, expert=problem.expert: expert(*seen)) - floor
        arguments = problem.features, problem.expert, problem.horizon
        started = time.process_time()
        plans = [bellfit.delphi(problem.env(), *arguments, deterministic=True, seed=seed) for seed in range(seeds or 5)]
        seconds = (time.process_time() - started) / len(plans)
        share = min((plan.measure(problem.env(), 200, seed=1).estimate - floor) / gain for plan in plans)
        target = floor + 0.95 * gain
        needed = [
            [dagger_queries(problem, classifier, target, seed, MAX_DAGGER) for seed in range(len(plans))]
            for classifier in LEARNERS.values()
        ]
        rival = min(MAX_DAGGER, *map(statistics.median, needed))
        queries = [plan.expert_queries for plan in plans]
        checks = [plan.check_queries for plan in plans]
        ratios.append(statistics.median(queries) / rival)
        total_ratios.append(statistics.median(np.add(queries, checks).tolist()) / rival)
        counts = map(spread, [queries, checks])
        print_row(problem.name, f"{share:.1%}", *counts, f"{seconds:.1f}", *map(spread, needed), f"{ratios[-1]:.3f}")
    print(f"\nGeometric mean of the ratios to the best DAgger: {statistics.geometric_mean(ratios):.2f}")
    print(f"With the questions of the check: {statistics.geometric_mean(total_ratios):.2f}")
    print(f"Never: not within {MAX_DAGGER:,} queries, which the ratio then takes as the count.")


def evidence(seeds):
    """Random small models with wrong features, scored exactly."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from random_models import exact_loss, random_problem

    print_header("models", "runs", "matched", "of those, over their bound", "others that lose over epsilon")
    for deterministic in (True, False):
        counts = Counter()
        for seed in range(seeds or 500):
            problem = random_problem(seed, deterministic)
            plan = bellfit.delphi(**problem, seed=seed)
            is_matched = plan.status == "matched"
            counts[is_matched, exact_loss(problem, plan) > (plan.loss_bound + 1e-9 if is_matched else 0.1)] += 1
        matched = counts[True, False] + counts[True, True]
        name = "deterministic" if deterministic else "stochastic"
        print_row(name, counts.total(), matched, counts[True, True], counts[False, True])


def exact(seeds):
    print_header("d", "H", "start states", "queries", "worst loss", "samples")
    sizes = [(10, 100, 56), (50, 10, 56), (50, 100, 56), (50, 250, 56), (50, 100, 0), (50, 100, 8), (200, 100, 56)]
    for dimension, horizon, bits in sizes:
        worlds = [Hashed(dimension, horizon, 4, start_bits=bits, seed=seed) for seed in range(seeds or 2)]
        plans = [run_delphi(world, world.seed) for world in worlds]
        loss = max(world.loss(plan, 5) for world, plan in zip(worlds, plans, strict=True))
        print_row(
            dimension,
            horizon,
            f"2^{bits}",
            spread([plan.expert_queries for plan in plans]),
            loss,
            f"{plans[0].samples:,}",
        )


def noisy(seeds):
    print_header(
        "instance", "seeds", "matched", "queries", "loss under 0.1", "worst loss", "samples", "intervals that hold"
    )
    cases = {
        "d = 10, H = 10": (1, {"horizon": 10}),
        "the same, gaps under 0.05": (0.1, {"horizon": 10, "gaps": (0, 0.05)}),
        "H = 20": (0.1, {"horizon": 20}),
        "discount 0.9": (0.1, {"horizon": None, "gamma": 0.9}),
    }
    for name, (share, settings) in cases.items():
        count = math.ceil((seeds or 40) * share)
        worlds = [Hashed(10, actions=3, successors=4, noise=0.1, seed=seed, **settings) for seed in range(count)]
        plans = [run_delphi(world, world.seed) for world in worlds]
        losses = np.array([world.loss(plan) for world, plan in zip(worlds, plans, strict=True)])
        values = worlds[0].expert_value - losses
        print_row(
            name,
            count,
            sum(plan.status == "matched" for plan in plans),
            spread([plan.expert_queries for plan in plans]),
            np.sum(losses < 0.1),
            f"{losses.max():.3f}",
            spread([plan.samples for plan in plans]),
            sum(plan.value.low <= value <= plan.value.high for plan, value in zip(plans, values, strict=True)),
        )


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def tensorplan(seeds):
    print_header("d", "A", "noise", "guesses", "their bound", "nodes", "worst loss", "most seconds", "most CPU seconds")
    sizes = [(8, 2, 0), (12, 2, 0), (16, 2, 0), (8, 3, 0), (10, 3, 0), (8, 4, 0), (6, 2, 0.1), (4, 3, 0.1)]
    for dimension, actions, noise in sizes:
        plans, losses, seconds = [], [], []
        for seed in range(seeds or 3):
            world = Hashed(dimension, 10, actions, successors=4 if noise else 1, noise=noise, seed=seed)
            env, started = world.simulator() if noise else world.env(), clocks()
            plans.append(bellfit.tensorplan(env, world.features, horizon=10, bound=world.bound, seed=seed))
            seconds.append(clocks() - started)
            losses.append(world.loss(plans[-1]))
        guesses, nodes = spread([plan.iterations for plan in plans]), spread([plan.nodes for plan in plans])
        limit = iteration_bound(dimension, actions)
        print_row(
            dimension, actions, noise, guesses, limit, nodes, f"{max(losses):.3f}", *np.max(seconds, axis=0).round(2)
        )


def overhead(seeds):
    """Sample the stack every millisecond of CPU time, since a timer around each call would add to it."""
    print_header(
        "plain Gymnasium environment", "samples", "CPU seconds", "stepping", "restoring", "features", "these together"
    )
    ticks = Counter()

    def tick(_, frame):
        part = "bellfit"
        while frame is not None:  # The outermost of these frames decides.
            file, name = frame.f_code.co_filename, frame.f_code.co_name
            if file.endswith("snapshots.py"):
                part = "stepping" if name in ("step", "reset") else "restoring"
            elif name == "features":
                part = "features"
            frame = frame.f_back
        ticks[part] += 1

    signal.signal(signal.SIGPROF, tick)
    worlds = {name: BENCHMARKS[name](0) for name in ("hashed", "taxi", "grid")}
    worlds["stochastic, d = 3, H = 3"] = Hashed(3, 3, 2, successors=2, noise=0.1)
    worlds["rainy-taxi, first 300,000 samples"] = BENCHMARKS["rainy-taxi"](0)
    run_delphi(Hashed(2, 2, 2), 0)  # Imports are not part of it.
    for name, world in worlds.items():
        env, _ = world.env(), world.bound
        ticks.clear()
        started = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
        plans = [run_delphi(world, seed, env, max_samples=300_000) for seed in range(seeds or 3)]
        signal.setitimer(signal.ITIMER_PROF, 0)
        seconds = (time.process_time() - started) / len(plans)
        shares = [ticks[part] / ticks.total() for part in ("stepping", "restoring", "features")]
        print_row(
            name, f"{plans[0].samples:,}", f"{seconds:.2f}", *(f"{share:.0%}" for share in [*shares, sum(shares)])
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (baselines, ordinary, evidence, exact, noisy, tensorplan, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"among {', '.join(parts)}; all by default")
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.seeds)
