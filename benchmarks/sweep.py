"""Every feature through Python and through the command line, on a small and a large input, beside its peer.

    python benchmarks/sweep.py [start] [logs] [questions] [shapes] [solve] [plan] [explore] [bandit] [reproduce]

`logs` is read_log, learn, evaluate, act and diagnose. `questions` is their options, and `shapes` the other kinds of
log; both begin with a plain run of the same size. The inputs are made here and nowhere else: tune nothing on them.
A command's time includes starting, reading and writing; the times of Python and of the peer are the call alone. A slow
peer does a share of the work, and its time is scaled up in proportion, which favours it. A peer that is not installed
(see peers/*.txt) is left out. After a change to a kernel, run twice, since a large input may be the first to need it.

Timed commands and the peers' interpreters import this file for its worlds, so heavier imports are inside functions.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
from tables import print_header, print_row

HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / ".peers"
BELLFIT = Path(sys.executable).with_name("bellfit")
GAMMA, SEED = 0.9, 907
WATERINGS = np.array(["wait", "drip", "flood"])
RULE = "CASE WHEN moisture < 0.3 THEN 'flood' WHEN moisture < 0.55 THEN 'drip' ELSE 'wait' END"
OPTION_ROWS = (1000, 20_000)


def orchards(rows, probes, days=20):
    """Return a log of watering by a noisy rule. Of the probes, only the first tells anything."""
    import polars as pl

    rng, plots, tables = np.random.default_rng(SEED), rows // days, []
    soil, moisture, heat = rng.integers(3, size=plots), rng.uniform(0.2, 0.8, plots), rng.normal(24, 4, plots)
    for day in range(days):
        action = np.where(rng.random(plots) < 0.5, rng.integers(3, size=plots), moisture < 0.35)
        readings = rng.normal(size=(probes, plots))
        columns = {"episode": np.arange(plots), "step": day, "soil": np.array(["clay", "loam", "sand"])[soil]}
        columns |= {"moisture": moisture.round(3), "heat": heat.round(1)}
        columns |= {f"probe_{index}": reading.round(2) for index, reading in enumerate(readings)}
        columns |= {"target_action": WATERINGS[(moisture < 0.55).astype(int) + (moisture < 0.3)]}
        drying = 0.002 * heat * (1 + 0.5 * soil) + 0.02 * readings[0]
        moisture = (moisture + np.array([0, 0.12, 0.35])[action] - drying + rng.normal(0, 0.03, plots)).clip(0, 1)
        heat = 24 + 0.8 * (heat - 24) + rng.normal(0, 2, plots)
        reward = 5 * np.exp(-12 * (moisture - 0.6) ** 2) - 0.6 * action + rng.normal(0, 0.5, plots)
        columns |= {"action": WATERINGS[action], "reward": reward.round(2), "truncated": day == days - 1}
        tables.append(pl.DataFrame(columns))
    return pl.concat(tables).sort("episode", "step")


def other_shapes(rows):
    """Yield the name, the table and the reading options of each kind of log, all made from the orchards'."""
    import polars as pl

    rng, table = np.random.default_rng(SEED), orchards(rows, probes=2).drop("target_action")
    litres = pl.col("action").replace_strict(WATERINGS, [0.0, 12.0, 35.0])
    yield "plain", table, {}
    habit = WATERINGS[(table["moisture"] < 0.35).cast(int).to_numpy()]
    yield "propensities", table.with_columns(propensity=1 / 6 + (table["action"].to_numpy() == habit) / 2), {}
    yield "a farm that adjusts", table.with_columns(farm=pl.col("episode") % 10), {"adjust": "farm"}
    yield "a hidden state, for history", table.drop("moisture"), {}
    yield "a second outcome", table.with_columns(litres=litres), {"outcomes": "litres"}
    yield "amounts", table.with_columns(action=(litres + rng.uniform(0, 12, rows)).round(2)), {"continuous": True}
    hours = pl.Series(rng.integers(12, 37, rows)).cum_sum()
    yield "uneven times", table.with_columns(step=hours), {"per": 24}
    yield "one long record", orchards(rows, probes=2, days=rows).drop("target_action"), {}
    days = table.drop("episode", "step", "truncated")
    yield "one step", days, {"horizon": 1}
    coarse = days.select("soil", pl.col("moisture").round(1), "action", pl.col("reward").round())
    counts = coarse.group_by(coarse.columns, maintain_order=True).len("plots")
    yield "one step, rounded and counted", counts, {"horizon": 1, "count": "plots"}


def dam(levels, prices, releases):
    """Return a table of transitions: water is sold at a wandering price, and the rain is random."""
    import polars as pl

    axes = np.arange(levels), np.arange(prices), np.arange(releases), np.arange(2), np.arange(3)
    level, price, release, rain, drift = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
    sold = np.minimum(level, release)
    later = np.minimum(level - sold + rain * releases, levels - 1) * prices + (price + drift - 1).clip(0, prices - 1)
    columns = {"state": level * prices + price, "action": release, "next_state": later}
    columns["probability"] = np.array([0.6, 0.4])[rain] * np.array([0.25, 0.5, 0.25])[drift]
    return pl.DataFrame(columns | {"reward": (sold**0.8 * (1 + price / prices)).round(4)})


class Roads(gymnasium.Env):
    """Layers of junctions with tolls between them. The least toll to go is one hidden direction of the features."""

    def __init__(self, junctions, horizon, dimension, exits=4):
        rng = np.random.default_rng(SEED)
        self.observation_space = gymnasium.spaces.Discrete(junctions * (horizon + 1))
        self.action_space = gymnasium.spaces.Discrete(exits)
        self.junctions, self.horizon = junctions, horizon
        self.ends = rng.integers(junctions, size=(horizon, junctions, exits))
        self.tolls = rng.random(self.ends.shape)
        self.q, value = np.zeros(self.ends.shape), np.zeros(junctions)
        for step in reversed(range(horizon)):
            self.q[step] = value[self.ends[step]] - self.tolls[step]
            value = self.q[step].max(axis=1)
        plain = rng.normal(size=(horizon, junctions, dimension))
        plain[..., 0] = self.q.max(axis=2)
        self.vectors = plain @ np.linalg.qr(rng.normal(size=(dimension, dimension)))[0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(self.junctions))
        return self.place, {}

    def step(self, action):
        layer, junction = divmod(self.place, self.junctions)
        self.place = (layer + 1) * self.junctions + int(self.ends[layer, junction, action])
        return self.place, -self.tolls[layer, junction, action], layer + 1 == self.horizon, False, {}

    def features(self, observation, step):
        return self.vectors[divmod(observation, self.junctions)]

    def expert(self, observation, step):
        return int(self.q[divmod(observation, self.junctions)].argmax())


class River(gymnasium.Env):
    """Drifting pays a little at once, and rowing upstream pays much later. The features are bumps along the bank."""

    reward_range = (0.0, 1.0)
    regret = None  # The peer's runner reports it, but only time is compared here.

    def __init__(self, length, horizon, bumps):
        self.observation_space, self.action_space = gymnasium.spaces.Discrete(length), gymnasium.spaces.Discrete(2)
        self.length, self.horizon, self.largest_return = length, horizon, float(horizon)
        near = np.exp(-((bumps * (np.linspace(0, 1, length)[:, None] - np.linspace(0, 1, bumps))) ** 2))
        self.features = np.stack([np.kron(np.eye(2), row / row.sum()) for row in near])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return 0, {}

    def step(self, action):
        reward = float(self.place == self.length - 1) if action else 0.02 * (self.place == 0)
        move = int(self.np_random.random() < 0.8) if action else -1
        self.place, self.steps = min(max(self.place + move, 0), self.length - 1), self.steps + 1
        return self.place, reward, False, self.steps == self.horizon, {}

    def bumps(self, observation, step):
        return self.features[observation]


def rounded(number):
    return f"{number:.3g}" if number < 100 else f"{number:,.0f}"


class Time(NamedTuple):
    wall: float
    cpu: float

    def __str__(self):
        return f"{rounded(self.wall)} ({rounded(self.cpu)})"

    def times(self, factor):
        return Time(factor * self.wall, factor * self.cpu)


def clocks():
    spent = os.times()
    return np.array([time.perf_counter(), time.process_time() + spent.children_user + spent.children_system])


def timed(job, least=1):
    """Return the best of the runs that begin within half a second, and of at least so many."""
    times = []
    while len(times) < least or sum(each.wall for each in times) < 0.5:
        start = clocks()
        job()
        times.append(Time(*(clocks() - start)))
    return min(times)


def run(*command, **variables):
    """Run a program that can import this file, and return what it prints."""
    folders = filter(None, [str(HERE), os.getenv("PYTHONPATH")])
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(folders)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each command would compile every library that it imports.
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def peer_time(environment, program):
    """Run a peer in its own interpreter. It prints CPU-seconds, which stand for both clocks as it has one thread."""
    python = PEERS / environment / "bin" / "python"
    return Time(*[float(run(python, "-c", program).split()[-1])] * 2) if python.exists() else None


def header():
    print_header("feature", "input", "Python, s (CPU)", "command, s (CPU)", "peer", "peer, s (CPU)", "peer / Python")


def compare(feature, name, small, job, command=(), peer="-", theirs=None):
    """Print one row. A small input runs at least twice, so that imports and compiling are left out."""
    least = 2 if small else 1
    ours = timed(job, least)
    whole = timed(partial(run, BELLFIT, feature, *command), least) if command else "-"
    cells = (theirs, rounded(theirs.wall / ours.wall)) if theirs else ("-", "-")
    print_row(f"`{feature}`", name, ours, whole, peer, *cells)


def world_file(scratch, world):
    """Write a module that holds a world, as a user of `plan` or `explore` would."""
    path = scratch / f"world_{len(list(scratch.iterdir()))}.py"
    path.write_text(f"import sweep\nworld = sweep.{world}\nmake = lambda: world\n")
    return path


def start(scratch):
    orchards(1000, probes=2).write_csv(log := scratch / "log.csv")
    helping = timed(partial(run, BELLFIT, "--help"), least=5)
    importing = timed(partial(run, sys.executable, "-c", "import sklearn.ensemble, pandas, matplotlib.pyplot"), least=3)
    learning = timed(partial(run, BELLFIT, "learn", log, "--gamma", GAMMA, "--out", scratch / "out"), least=3)
    print_header("new process", "s (CPU)")
    print_row("`bellfit --help`", helping)
    print_row("importing `sklearn.ensemble`, `pandas` and `matplotlib.pyplot`", importing)
    print_row("`bellfit learn`, 1,000 rows", learning)
    demo = partial(run, BELLFIT, "demo", "--out", scratch / "demo")
    print_row("`bellfit demo`", timed(demo, least=2))
    print_row("`bellfit demo`, compiling included", timed(partial(demo, NUMBA_CACHE_DIR=str(scratch / "cache"))))


def one_log(scratch, rows, probes, small):
    import pandas as pd
    from extra_trees import Peer

    import bellfit
    from bellfit.approx.standardiser import Standardiser

    table, path, out = orchards(rows, probes), scratch / "log.csv", scratch / "out"
    table.write_csv(path)
    row = partial(compare, name=f"{rows:,} rows, {probes + 3} state columns", small=small)
    reading = timed(partial(pd.read_csv, path))
    row("read_log", job=partial(bellfit.read_log, path), peer="`pandas.read_csv`, no checks", theirs=reading)

    log, options = bellfit.read_log(path), ("--gamma", GAMMA, "--out", out)
    embedded = replace(log, states=Standardiser.of(log.schema, log.states)(log.states))
    chances = np.eye(len(log.actions))[log.schema.action_codes(table["target_action"].to_list())]
    needed, done = math.ceil(math.log(0.01) / math.log(GAMMA)), 3
    share = f"{needed} iterations, scaled from {done}"
    trees = []
    fitting = timed(lambda: trees.append(Peer(embedded, GAMMA, done))).times(needed / done)
    job = partial(bellfit.learn, log, gamma=GAMMA)
    row("learn", job=job, command=(path, *options), peer=f"scikit-learn FQI, {share}", theirs=fitting)

    policy, states = bellfit.load_policy(out / "policy.bellfit"), embedded.states.astype(np.float32)
    command = out / "policy.bellfit", path, "--out", scratch / "actions.csv"
    predicting = timed(lambda: trees[0].q(states).argmax(axis=1))
    row("act", job=partial(policy.act, table), command=command, peer="scikit-learn `predict`", theirs=predicting)

    target = {"gamma": GAMMA, "target_action": "target_action"}
    command = path, "--target-action", "target_action", "--gamma", GAMMA, "--out", scratch / "scored"
    scoring = timed(partial(Peer, embedded, GAMMA, done, chances, trees=10)).times(needed / done)
    job = partial(bellfit.evaluate, log, **target)
    row("evaluate", job=job, command=command, peer=f"scikit-learn FQE, {share}", theirs=scoring)
    row("diagnose", job=partial(bellfit.diagnose, log, **target), command=command)


def logs(scratch):
    header()
    one_log(scratch, 1000, probes=2, small=True)
    one_log(scratch, 100_000, probes=5, small=False)


def flags(options):
    """Return the command line's form of some keywords."""
    words = []
    for name, value in options.items():
        if isinstance(value, dict):
            words += [f"--{name.removesuffix('s')}={key}={number}" for key, number in value.items()]
        else:
            words.append(f"--{name}" if value is True else f"--{name}={value}")
    return words


def trained_rule(frame):
    """A user's own way of training, for `evaluate(fit=)`."""
    limit = frame.filter(action="drip")["moisture"].median()
    return lambda states: WATERINGS[(states["moisture"].to_numpy() < limit).astype(int)]


def questions_of(scratch, rows, small):
    import polars as pl

    import bellfit

    table, path = orchards(rows, probes=2).drop("target_action"), scratch / "log.csv"
    table = table.with_columns(litres=pl.col("action").replace_strict(WATERINGS, [0.0, 12.0, 35.0]))
    table.write_csv(path)
    log, rule = bellfit.read_log(path, outcomes="litres"), bellfit.Rule(RULE)

    def row(feature, policies=(), naming=(), **options):
        job = partial(getattr(bellfit, feature), log, *policies, gamma=GAMMA, **options)
        command = path, "--outcomes=litres", f"--gamma={GAMMA}", "--out", scratch / feature, *naming, *flags(options)
        compare(feature, " ".join([f"{rows:,} rows", *flags(options)]), small, job, command)

    for options in ({}, {"baseline": "drip"}, {"confounding": 1.5}, {"by": "soil"}):
        row("evaluate", [rule], ["--rule", RULE], **options)
    compare("evaluate", f"{rows:,} rows, `fit=`", small, partial(bellfit.evaluate, log, fit=trained_rule, gamma=GAMMA))
    policies = {"rule": rule, "wait": bellfit.Always("wait"), "drip": bellfit.Always("drip")}
    row("compare", [policies], ["--rule", RULE, "--always=wait", "--always=drip"])
    budgets = {"limits": {"litres": 60}}, {"shares": {"drip": 0.2}}
    for options in ({}, {"confounding": 1.5}, *budgets, {"method": "tree", "depth": 3}):
        row("learn", **options)

    policy = bellfit.load_policy(file := scratch / "learn" / "policy.bellfit")
    command = file, path, "--values", "--out", scratch / "actions.csv"
    compare("act", f"{rows:,} rows --values", small, partial(policy.q, table), command)
    compare("to_sql", "a tree of depth 3", small, policy.to_sql)


def questions(scratch):
    header()
    for rows in OPTION_ROWS:
        questions_of(scratch, rows, small=rows == OPTION_ROWS[0])


def shapes_of(scratch, rows, small):
    import bellfit

    for name, table, reading in other_shapes(rows):
        table.write_csv(path := scratch / "log.csv")
        log, command = bellfit.read_log(path, **reading), (path, "--gamma", GAMMA, *flags(reading))
        row = partial(compare, name=f"{rows:,} rows, {name}", small=small)
        row("learn", job=partial(bellfit.learn, log, gamma=GAMMA), command=(*command, "--out", scratch / "out"))
        if "continuous" in reading:
            job = partial(bellfit.evaluate, log, bellfit.Shift(1), gamma=GAMMA)
            row("evaluate", job=job, command=(*command, "--shift=1"))


def shapes(scratch):
    header()
    for rows in OPTION_ROWS:
        shapes_of(scratch, rows, small=rows == OPTION_ROWS[0])


def solve(scratch):
    import solve as peers

    import bellfit

    def ours(transitions, rewards):
        return bellfit.solve(bellfit.FiniteMDP(transitions, rewards, gamma), peers.TOL)

    header()
    gamma = 0.99
    for small, shape in ((True, (20, 5, 4)), (False, (1000, 40, 8))):
        table, size = dam(*shape), (shape[0] * shape[1], shape[2])
        table.write_csv(path := scratch / "model.csv")
        pairs = (table["state"] * size[1] + table["action"]).to_numpy()
        transitions = peers.from_entries(pairs, table["next_state"].to_numpy(), table["probability"].to_numpy(), size)
        rewards = np.bincount(pairs, table["probability"] * table["reward"]).reshape(size)
        peer, theirs = "QuantEcon", None
        if (PEERS / "solve").exists():
            runs = peers.peer_runs(transitions, rewards, gamma, None, with_policy_iteration=small)
            if small:  # Compile it first.
                for each in runs.values():
                    each()
            _, values, method = peers.fastest(runs)
            assert np.abs(values - ours(transitions, rewards).v).max() <= 2 * peers.TOL
            peer, theirs = f"QuantEcon, {method}", timed(runs[method])
        name, command = "{:,} states, {} actions".format(*size), (path, "--gamma", gamma, "--out", scratch / "out")
        compare("solve", name, small, partial(ours, transitions, rewards), command, peer, theirs)


def plan(scratch):
    import bellfit

    header()
    for small, (junctions, horizon, dimension) in ((True, (20, 8, 6)), (False, (500, 40, 60))):
        world, file = Roads(junctions, horizon, dimension), world_file(scratch, f"Roads{junctions, horizon, dimension}")
        job = partial(bellfit.delphi, world, world.features, world.expert, horizon=horizon, deterministic=True)
        command = f"{file}:make", "--features", f"{file}:world.features", "--expert", f"{file}:world.expert"
        name = f"{dimension} features, horizon {horizon}"
        compare("plan", name, small, job, (*command, "--horizon", horizon, "--deterministic"))


def explore(scratch):
    import bellfit

    header()
    for small, shape, episodes, done in ((True, (5, 10, 3), 50, 50), (False, (20, 40, 12), 2000, 20)):
        world, file = River(*shape), world_file(scratch, f"River{shape}")
        program = f"import online, sweep; online.World = lambda *_: sweep.River{shape}; "
        theirs = peer_time("online", program + f"print(online.run_peer('', 0, 0.3, 1.0, {done})[0])")
        peer = "rlberry LSVI-UCB" + ("" if done == episodes else f", scaled from its first {done} episodes")
        job = partial(bellfit.explore, world, horizon=world.horizon, episodes=episodes)
        command = f"{file}:make", "--horizon", world.horizon, "--episodes", episodes, "--out", scratch / "out"
        name = f"{episodes:,} episodes of {world.horizon} steps"
        compare("explore", f"{name}, {world.length} states", small, job, command)
        job, command = partial(job, features=world.bumps), (*command, "--features", f"{file}:world.bumps")
        name += f", {world.features.shape[2]} features"
        compare("explore", name, small, job, command, peer, theirs and theirs.times(episodes / done))
    for small, episodes in ((True, 20), (False, 300)):
        job = partial(bellfit.explore, gymnasium.make("Acrobot-v1"), method="q-lambda", episodes=episodes)
        command = "Acrobot-v1", "--method", "q-lambda", "--episodes", episodes, "--out", scratch / "out"
        compare("explore", f"{episodes} episodes of Acrobot, on tiles", small, job, command)


def bandit(scratch):
    """The peer's arms have uniform means, which does not change its time."""
    import bellfit

    header()
    for small, pulls, arms, runs, done in ((True, 300, 17, 50, 50), (False, 50_000, 220, 400, 1)):
        program = f"import bandits as b; b.PULLS, b.ARMS, b.RUNS = {pulls, arms, done}; print(b.run_peer('moss')[0])"
        theirs = peer_time("bandits", program)
        peer = "SMPyBandits MOSS" + ("" if done == runs else ", scaled from one run")
        job = partial(
            bellfit.compare_learners, bellfit.BetaReservoir(2, 5), ["moss"], pulls=pulls, runs=runs, arms=arms
        )
        command = "beta:2,5", "--learners", "moss", "--pulls", pulls, "--runs", runs, "--arms", arms
        name = f"{runs} runs of {pulls:,} pulls, {arms} arms"
        compare("bandit", name, small, job, command, peer, theirs and theirs.times(runs / done))


def reproduce(scratch):
    """A study makes its own input, so only the seed is new."""
    import bellfit

    header()
    for small, claims in ((True, ["two-states"]), (False, ["fqi-sample-size", "golf-coverability", "delphi-bound"])):
        command = *claims, "--seed", SEED, "--out", scratch / "out"
        compare("reproduce", ", ".join(claims), small, partial(bellfit.reproduce, claims, seed=SEED), command)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, logs, questions, shapes, solve, plan, explore, bandit, reproduce)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="all by default")
    names = parser.parse_args().parts or parts
    if unknown := set(names) - set(parts):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
