"""Every feature through Python and through the command line, on a small and a large input, beside its peer.

    python benchmarks/sweep.py [start] [logs] [solve] [plan] [explore] [bandit] [reproduce]

`logs` is read_log, learn, evaluate, act and diagnose. The inputs are made here and nowhere else: tune nothing on them.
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


def run(*command):
    """Run a program that can import this file, and return what it prints."""
    environment = os.environ | {"PYTHONPATH": str(HERE)}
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
    ratio = learning.wall / importing.wall
    print_header("new process", "s (CPU)", "target", "met")
    print_row("`bellfit --help`", helping, "0.3 s", "yes" if helping.wall <= 0.3 else "no")
    print_row("importing `sklearn.ensemble`, `pandas` and `matplotlib.pyplot`", importing, "-", "-")
    met = f"{'yes' if ratio <= 2 else 'no'}: {ratio:.1f} times"
    print_row("`bellfit learn`, 1,000 rows", learning, "2 times the imports", met)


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
    command = path, "--target-action", "target_action", *options
    scoring = timed(partial(Peer, embedded, GAMMA, done, chances, trees=10)).times(needed / done)
    job = partial(bellfit.evaluate, log, **target)
    row("evaluate", job=job, command=command, peer=f"scikit-learn FQE, {share}", theirs=scoring)
    row("diagnose", job=partial(bellfit.diagnose, log, **target), command=command)


def logs(scratch):
    header()
    one_log(scratch, 1000, probes=2, small=True)
    one_log(scratch, 100_000, probes=5, small=False)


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
    parts = {part.__name__: part for part in (start, logs, solve, plan, explore, bandit, reproduce)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="all by default")
    names = parser.parse_args().parts or parts
    if unknown := set(names) - set(parts):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
