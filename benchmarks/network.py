"""Networks against d3rlpy and Stable-Baselines3, and against the forest on a wide problem.

python benchmarks/network.py [steps] [returns] [online] [wide] [acting]. See peers/network.txt for the peers.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
from tables import print_header, print_row

import bellfit
from bellfit.instances.worlds.wide import Furnace

HERE = Path(__file__).parent
PEERS = HERE.parent / ".peers" / "network" / "bin" / "python"
SEEDS = 3


def peer(**request):
    """Return the peer's (speeds, returns), one of each a seed."""
    command = [PEERS, HERE / "network_peers.py", json.dumps(request)]
    return np.array(json.loads(subprocess.check_output(command, text=True).splitlines()[-1])).T


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def listed(returns):
    return f"{np.mean(returns):.0f} ({', '.join(f'{one:.0f}' for one in returns)})"


def mean_return(policy, episodes=20):
    """Play CartPole from the same starts as the peers do."""
    env, total = gymnasium.make("CartPole-v1"), 0.0
    for seed in range(episodes):
        observation, over = env.reset(seed=1000 + seed)[0], False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(policy.act_on(observation, 0))
            total, over = total + reward, terminated or truncated
    return total / episodes


def random_log(folder):
    """Return 50,000 rows of random CartPole play, as a log and as a file of the same arrays."""
    table = bellfit.collect(gymnasium.make("CartPole-v1"), rows=50_000)
    names = {"actions": "action", "rewards": "reward", "terminals": "terminated", "timeouts": "truncated"}
    arrays = {name: table[column].to_numpy() for name, column in names.items()}
    arrays["observations"] = table.select("^obs_.*$").to_numpy().astype(np.float32, order="C")
    np.savez(path := Path(folder, "log.npz"), **arrays)
    return bellfit.read_arrays(**arrays), str(path)


def steps(folder):
    """bellfit's time is that of a whole `fqi`. The peer's is that of its updates alone."""
    log, path = random_log(folder)
    print_header("network, batch", "loss", "bellfit, steps/s", "d3rlpy, steps/s", "ratio", "first call, s")
    for width, batch, count in ((64, 32, 10_000), (256, 256, 2000)):
        for method, weight in (("dqn", 0), ("cql", 1)):
            network = bellfit.Network(hidden=(width, width), batch=batch, steps=count, conservative=weight)
            first = timed(bellfit.fqi, log, replace(network, steps=20))[1]
            ours = count / timed(bellfit.fqi, log, network)[1]
            shape = {"hidden": [width, width], "batch": batch, "steps": count // 5}
            ((theirs,), _) = peer(job="offline", arrays=path, method=method, seeds=1, rate=1e-3, interval=100, **shape)
            cells = f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}", f"{first:.1f}"
            print_row(f"2 x {width}, {batch}", method.upper(), *cells)


def returns(folder):
    log, path = random_log(folder)
    print_header("CartPole, 50,000 random rows; 2 x 64, batch 32, rate 0.001, 10,000 steps", "mean return (each seed)")
    network = bellfit.Network(batch=32, steps=10_000, conservative=1, rate=1e-3)
    policies = [bellfit.fqi(log, network, seed=seed).policy for seed in range(2 * SEEDS)]
    print_row("bellfit, `Network(conservative=1)`", listed([mean_return(policy) for policy in policies]))
    shape = {"hidden": [64, 64], "batch": 32, "steps": 10_000}
    found = peer(job="offline", arrays=path, method="cql", seeds=2 * SEEDS, rate=1e-3, interval=100, **shape)
    print_row("d3rlpy, discrete CQL", listed(found[1]))
    policies = [bellfit.learn(log, method="network", seed=seed).policy for seed in range(SEEDS)]
    print_row("bellfit, `learn --method network`", listed([mean_return(policy) for policy in policies]))


def online(folder):
    """Both take as many steps, and a gradient step for every fourth. bellfit's test episodes are left out of both."""
    shape = {"hidden": [64, 64], "batch": 32, "every": 4, "rate": 0.002}
    env, method = gymnasium.make("CartPole-v1"), bellfit.DQN(**shape)
    first = timed(bellfit.explore, env, episodes=20, method=method)[1]
    counts, speeds, scores = [], [], []
    for seed in range(SEEDS):
        times = {}

        def note(stage, done, total, times=times):
            times.setdefault(stage, time.perf_counter())

        run = bellfit.explore(env, episodes=250, method=method, seed=seed, progress=note)
        counts.append(sum(each.episode < len(run.returns) - run.test_episodes for each in run.decisions))
        speeds.append(counts[-1] / (times["testing the policy"] - times["exploring"]))
        scores.append(mean_return(run.policy))
    theirs, their_scores = peer(job="online", steps=counts, **shape)
    print_header(f"online DQN on CartPole, {np.mean(counts):,.0f} steps", "steps/s", "ratio", "return", "first call, s")
    print_row(
        "bellfit", f"{np.mean(speeds):,.0f}", f"{np.mean(speeds) / theirs.mean():.1f}", listed(scores), f"{first:.1f}"
    )
    print_row("Stable-Baselines3", f"{theirs.mean():,.0f}", "", listed(their_scores), "")


def wide(folder):
    world = Furnace()
    print_header("Furnace: 120 columns, 20,000 rows", "seed", "true value", "interval", "holds", "verdict", "s")
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        log = world.read(world.table(world.following(world.habit, 0.5), 800, rng))
        for method in ("network", "forest"):
            result, seconds = timed(bellfit.learn, log, gamma=world.gamma, method=method)
            truth, value = world.returns(world.acting(result.policy), 1000, rng).mean(), result.value
            known = value.estimate is not None
            interval = f"{value.low:.2f} to {value.high:.2f}" if known else "none"
            holds = "yes" if not known or value.low <= truth <= value.high else "NO"
            print_row(method, seed, f"{truth:.2f}", interval, holds, result.verdict, f"{seconds:.1f}")


def acting(folder):
    log = random_log(folder)[0]
    observation, count = log.states[0].astype(np.float32), 2000
    table = {name: [value] for name, value in zip(log.state_columns, observation, strict=True)}
    print_header("one observation", "`act_on`, microseconds", "`act`, microseconds")
    for function_class in (bellfit.Network(conservative=1), bellfit.Forest(trees=16)):
        policy = bellfit.fqi(log, function_class).policy
        calls = (policy.act_on, observation), (policy.act, table)
        seconds = [np.median([timed(*call)[1] for _ in range(count)]) for call in calls]
        print_row(type(function_class).__name__, *(f"{1e6 * one:.0f}" for one in seconds))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bellfit.AccuracyWarning)  # The first calls only compile.
    parts = {part.__name__: part for part in (steps, returns, online, wide, acting)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](scratch)
