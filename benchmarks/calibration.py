"""Do the intervals hold the truth? Runs `evaluate` and `learn` on simulated logs, and prints the tables.

    python benchmarks/calibration.py [--only PROBLEM,...] [--jobs evaluate,learn,placebo] [--share 0.2] [--runs FILE]

Each run is added to the runs file as it ends, so that an interrupted benchmark goes on where it stopped.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import problems
from problems import CONTROL, LATER, PROBLEMS, SETTINGS, WELL_COVERED, world_of
from tables import print_table

import bellfit
from bellfit.instances.worlds.business import Placebo
from bellfit.ope.importance import importance_sampling

# Episodes, the behaviour's chance of exploring, and runs.
LEARNING = {"1,000": (1000, 0.6, 30), "small": (100, 0.6, 40), "narrow": (300, 0.1, 30)}
SPECIAL_LEARNING = {
    "Sepsis": {"20,000": (20_000, 0.6, 30), "small": (2000, 0.6, 70)},
    "CartPole": {"random": (2250, 1.0, 10), "small": (60, 0.6, 10)},  # about 50,000 rows
    "Acrobot": {"random": (200, 1.0, 10), "small": (60, 0.6, 10)},  # 100,000 rows
}
PLACEBOS = ("Stock", "Dosing", "Offers", "Adverts", "Queue")
PLACEBO_RUNS = 60


def holds(interval, truth):
    return None if interval.estimate is None else bool(interval.low <= truth <= interval.high)


def outcome(result, truth, logged_truth):
    value = result.value
    return {
        "verdict": result.verdict,
        "value": holds(value, truth),
        "logged": holds(result.logged_value, logged_truth),
        "improvement": holds(result.improvement, truth - logged_truth),
        "width": None if value.estimate is None else value.high - value.low,
        "error": None if value.estimate is None else value.estimate - truth,
        "truth": truth,
    }


def as_given(name, log):
    """Only the one-step problem keeps its propensities."""
    return log if name == "Adverts" else replace(log, propensity=None)


def evaluate(name, label, seed):
    world, setting, rng = world_of(name), SETTINGS[label], np.random.default_rng([seed, *label.encode()])
    behaviour = problems.behaviour_of(name, setting.exploring)
    log = world.read(world.table(behaviour, problems.episodes_of(name, setting.episodes), rng))
    target = world.as_function(problems.target_of(name, setting))
    result = bellfit.evaluate(as_given(name, log), target, gamma=world.gamma, seed=seed)
    chances = result.evaluation.problem.first.probabilities
    plain = importance_sampling(log, chances, world.gamma)[0]
    truths = problems.target_value(name, setting), problems.behaviour_value(name, setting.exploring)
    sampled = {
        "is_width": 3.92 * plain.standard_error,
        "is_value": abs(plain.estimate - truths[0]) <= 1.96 * plain.standard_error,
    }
    return outcome(result, *truths) | sampled


def learn(name, label, seed):
    world, rng = world_of(name), np.random.default_rng([seed, 1, *label.encode()])
    episodes, exploring, _ = SPECIAL_LEARNING.get(name, LEARNING)[label]
    episodes *= 10 if name == "Adverts" else 1
    log = world.read(world.table(problems.behaviour_of(name, exploring), episodes, rng))
    result = bellfit.learn(as_given(name, log), gamma=world.gamma, seed=seed)
    policy, logged = world.acting(result.policy), problems.behaviour_value(name, exploring)
    truth = problems.true_value(name, policy, 1500 if episodes >= 1000 else 600)
    if name in CONTROL:
        played = world.table(policy, 100, np.random.default_rng(0))
        return outcome(result, truth, logged) | {"return": played["reward"].sum() / 100}
    return outcome(result, truth, logged) | {"closed": (truth - logged) / (problems.optimal_value(name) - logged)}


def placebo(name, label, seed):
    world, rng = Placebo(world_of(name)), np.random.default_rng([seed, 2])
    log = world.read(world.table(world.following(world.habit, 0.5), 3000 if name == "Adverts" else 200, rng))
    return {"claims": bellfit.learn(as_given(name, log), gamma=world.gamma, seed=seed).improves}


def planned(name):
    yield from ((evaluate, label, setting.runs) for label, setting in SETTINGS.items())
    yield from ((learn, label, plan[2]) for label, plan in SPECIAL_LEARNING.get(name, LEARNING).items())
    if name in PLACEBOS:
        yield placebo, "placebo", PLACEBO_RUNS


def report(runs):
    def share(rows, column):
        return f"{rows[column].mean():.0%}" if column in rows.columns and rows[column].count() else "-"

    def coverage(rows):
        return [
            len(rows),
            rows["value"].count(),
            *(share(rows, column) for column in ("value", "logged", "improvement")),
        ]

    def of(job, by):
        chosen = runs.filter(job=job)
        groups = chosen.partition_by(by, as_dict=True) if len(chosen) else {}
        return [(key + " *" * (key in LATER), rows) for (key,), rows in groups.items()]

    def ratio(rows):
        rows = rows.filter(pl.col("setting").is_in(WELL_COVERED))
        return f"{(rows['width'] / rows['is_width']).median():.2f}" if rows["width"].count() else "-"

    head = ["runs", "answered", "value", "logged value", "improvement"]
    refused = (pl.col("verdict") == "unsupported") & pl.col("setting").is_in(WELL_COVERED)
    for by in ("problem", "setting"):
        print_table(
            [f"evaluate, by {by}", *head, "well covered but refused", "width / importance sampling's", "its coverage"],
            [
                [
                    key,
                    *coverage(rows),
                    len(rows.filter(refused)),
                    ratio(rows),
                    share(rows.filter(pl.col("setting").is_in(WELL_COVERED)), "is_value"),
                ]
                for key, rows in of("evaluate", by)
            ],
        )

    def quality(key, rows):
        rows = rows.filter(pl.col("setting").is_in(["1,000", "20,000", "random"]))
        column, digits = ("return", 0) if key in CONTROL else ("truth", 3) if key == "Sepsis" else ("closed", 2)
        return f"{column} {rows[column].mean():.{digits}f}, least {rows[column].min():.{digits}f}"

    print_table(
        ["learn", *head, "policy"], [[key, *coverage(rows), quality(key, rows)] for key, rows in of("learn", "problem")]
    )
    print_table(
        ["no effect", "runs", "claim an improvement"],
        [[key, len(rows), rows["claims"].sum()] for key, rows in of("placebo", "problem")],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(PROBLEMS))
    parser.add_argument("--jobs", default="evaluate,learn,placebo")
    parser.add_argument("--share", type=float, default=1.0, help="run this share of the seeds")
    parser.add_argument("--runs", type=Path, default=Path("out/calibration.jsonl"))
    options = parser.parse_args()
    options.runs.parent.mkdir(parents=True, exist_ok=True)
    options.runs.touch()
    done = {tuple(json.loads(line).values())[:4] for line in options.runs.read_text().splitlines()}
    for name in options.only.split(","):
        for job, label, runs in planned(name):
            for seed in range(round(runs * options.share) if job.__name__ in options.jobs else 0):
                key = {"job": job.__name__, "problem": name, "setting": label, "seed": seed}
                if tuple(key.values()) not in done:
                    line = json.dumps(key | job(name, label, seed))
                    with options.runs.open("a") as file:
                        file.write(line + "\n")
    report(pl.DataFrame([json.loads(line) for line in options.runs.read_text().splitlines()], infer_schema_length=None))


if __name__ == "__main__":
    main()
