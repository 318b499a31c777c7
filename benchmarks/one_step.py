"""`learn` beside EconML's DRPolicyTree on one-step logs: their times, and their policies on ACIC 2016.

    python benchmarks/one_step.py [speed] [acic]

EconML runs in the environment of benchmarks/peers/econml.txt, and gives no interval. Neither side's imports are timed.
The ACIC data are from Dorie, Hill, Shalit, Scott and Cervone, Statistical Science 34, 2019, under CDLA-Sharing 1.0.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from tables import print_table

import bellfit

HERE = Path(__file__).parent
PEER = HERE.parent / ".peers/econml"


def by_econml(peer, table):
    """Return its wall and CPU seconds, and its actions."""
    x = table.drop("action", "reward").to_dummies(pl.selectors.string()).to_numpy().astype(float)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.npz")
        np.savez(path, x=x, action=table["action"].to_numpy(), reward=table["reward"].to_numpy())
        print(path, file=peer.stdin, flush=True)
        seconds, actions = json.loads(peer.stdout.readline())
    return np.array(seconds), np.array(actions)


def by_bellfit(table):
    start = np.array([time.perf_counter(), time.process_time()])
    result = bellfit.learn(bellfit.read_log(table, horizon=1))
    return np.array([time.perf_counter(), time.process_time()]) - start, result


def confounded(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 10))
    action = 1 * (rng.random(rows) < 1 / (1 + np.exp(-x[:, 2])))
    effect = x[:, 0] + 0.5 * x[:, 1] * (x[:, 3] > 0) - 0.5 * np.abs(x[:, 4])
    return pl.DataFrame(x).with_columns(action=action, reward=np.sin(x[:, 2]) + action * effect + rng.normal(size=rows))


def speed(peer):
    def row(rows):
        table = confounded(rows)
        ours, theirs = by_bellfit(table)[0], by_econml(peer, table)[0]
        return [f"{rows:,}", f"{ours[0]:.2f} s", f"{theirs[0]:.2f} s", *(f"{ratio:.1f}" for ratio in theirs / ours)]

    by_bellfit(confounded(2000, 1))
    by_econml(peer, confounded(500, 1))
    print_table(["rows", "bellfit", "EconML", "ratio", "ratio of CPU time"], map(row, (4000, 16_000, 64_000)))


def acic(peer):
    folder = next(PEER.glob("**/acic_challenge_2016"))
    states = pl.read_csv(folder / "x.csv", infer_schema_length=None)
    shares = []

    def row(number):
        truth = pl.read_csv(folder / f"zymu_{number}.csv", infer_schema_length=None)
        action = truth["z"].to_numpy()
        table = states.with_columns(action=action, reward=np.where(action, truth["y1"], truth["y0"]))

        def value(actions):
            return np.where(actions, truth["mu1"], truth["mu0"]).mean()

        result = by_bellfit(table)[1]
        values = np.array([value(result.policy.act(states)), value(by_econml(peer, table)[1])])
        shares.append((values - value(action)) / (value(truth["mu1"] > truth["mu0"]) - value(action)))
        holds = result.verdict != "unsupported" and result.value.low <= values[0] <= result.value.high
        return [str(number), *(f"{share:.3f}" for share in shares[-1]), result.method, result.verdict, str(holds)]

    print_table(["set", "bellfit closes", "EconML closes", "method", "verdict", "holds"], map(row, range(1, 11)))
    print("Mean share of the gap closed: bellfit {:.3f}, EconML {:.3f}".format(*np.mean(shares, axis=0)))


if __name__ == "__main__":
    command = [PEER / "bin/python", HERE / "econml_policy.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for name in sys.argv[1:] or ["speed", "acic"]:
            {"speed": speed, "acic": acic}[name](process)
