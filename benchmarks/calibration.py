"""Do the intervals hold the truth? Runs `evaluate` and `learn` on simulated logs, and prints the tables.

    python benchmarks/calibration.py [--only "NAME;..."] [--jobs evaluate,learn,placebo] [--share 0.2] [--runs FILE]

A name is a problem's, or a suite's: ordinary, hard, misleading, sources, shapes or unseen. Each run is added to the
runs file as it ends, so that an interrupted benchmark goes on where it stopped. True values are kept beside it.
"""

import argparse
import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import problems
from problems import CONTROL, HARD, PROBLEMS, SETTINGS, WELL_COVERED, world_of
from scenarios import CASES, MISLEADING, SHAPES, UNSEEN
from sources import SOURCES
from tables import print_table

import bellfit
from bellfit.instances.worlds.business import Placebo
from bellfit.instances.worlds.scenario import usual

# Episodes, the behaviour's chance of exploring, and runs.
LEARNING = {"1,000": (1000, 0.6, 30), "small": (100, 0.6, 40), "narrow": (300, 0.1, 30)}
SPECIAL_LEARNING = {
    "Sepsis": {"20,000": (20_000, 0.6, 30), "small": (2000, 0.6, 70)},
    "CartPole": {"random": (2250, 1.0, 10), "small": (60, 0.6, 10)},  # about 50,000 rows
    "Acrobot": {"random": (200, 1.0, 10), "small": (60, 0.6, 10)},  # 100,000 rows
}
PLACEBOS = ("Stock", "Dosing", "Offers", "Adverts", "Queue")
PLACEBO_RUNS = 60
HARD_RUNS = 40
SOURCE_RUNS = 100
PAIRED_STEPS = 100_000  # of a learned policy and of the logged behaviour, on the same draws
SUITES = {
    "ordinary": PROBLEMS,
    "hard": HARD,
    "misleading": MISLEADING,
    "sources": SOURCES,
    "shapes": SHAPES,
    "unseen": UNSEEN,
}


class Truths:
    """True values cost more than the runs, so they are kept in a file."""

    def __init__(self, path):
        self._path = path
        self._known = json.loads(path.read_text()) if path.exists() else {}

    def __call__(self, key, compute):
        if key not in self._known:
            self._known[key] = compute()
            self._path.write_text(json.dumps(self._known))
        return self._known[key]


def holds(interval, truth):
    return None if interval.estimate is None else bool(interval.low <= truth <= interval.high)


def width(interval):
    return None if interval.estimate is None else interval.high - interval.low


def outcome(result, truth, logged_truth):
    return {
        "verdict": result.verdict,
        "concerns": " ".join(concern.name for concern in result.evaluation.concerns),
        "value": holds(result.value, truth),
        "logged": holds(result.logged_value, logged_truth),
        "improvement": holds(result.improvement, truth - logged_truth),
        "false_gain": result.recommendation == "adopt" if truth <= logged_truth + 1e-9 else None,
        "width": width(result.value),
        "gain_width": width(result.improvement),
        "error": None if result.value.estimate is None else result.value.estimate - truth,
        "truth": truth,
    }


def as_given(name, log):
    """Only the one-step problem keeps its propensities."""
    return log if name == "Adverts" else replace(log, propensity=None)


def evaluate(name, label, seed, truths):
    rng = np.random.default_rng([seed, *(name if name in CASES | SOURCES else label).encode()])
    if name in SOURCES:
        return evaluate_source(SOURCES[name].draw(rng), seed)
    if name in CASES:
        return evaluate_case(CASES[name], rng, seed, truths(name, CASES[name].truths))
    world = world_of(name)
    if name in HARD:
        table = world.table(world.behaviour, HARD[name][1], rng)
        target = world.following(world.proposal)
        values = truths(name, partial(problems.own_values, name))
    else:
        setting = SETTINGS[label]
        episodes = problems.episodes_of(name, setting.episodes)
        table = world.table(problems.behaviour_of(name, setting.exploring), episodes, rng)
        target = problems.target_of(name, setting)
        values = [
            truths(f"{name} {label}", partial(problems.target_value, name, setting)),
            truths(f"{name} {setting.exploring}", partial(problems.behaviour_value, name, setting.exploring)),
        ]
    log = world.read(table if name == "Adverts" else table.drop("propensity"))
    return outcome(bellfit.evaluate(log, world.as_function(target), gamma=world.gamma, seed=seed), *values)


def evaluate_case(case, rng, seed, values):
    world = case.world
    table = world.table(rng)
    scored = partial(bellfit.evaluate, policy=case.policy, gamma=world.gamma, seed=seed)
    run = outcome(scored(world.read(table)), *values)
    if case.reference is None:
        return run
    reference = scored(world.read(table, **case.reference))
    return run | {"reference_width": width(reference.value), "reference_gain_width": width(reference.improvement)}


def evaluate_source(drawn, seed):
    try:
        log = drawn.read()
    except bellfit.BellfitError as error:
        return {"verdict": "refused", "is_named": f'column "{drawn.leak}"' in str(error), "value": None, "width": None}
    return outcome(bellfit.evaluate(log, seed=seed, **drawn.options), *drawn.truths) | {"is_named": False}


def learn_case(name, seed, truths):
    world = CASES[name].world
    log = world.read(world.table(np.random.default_rng([seed, 1, *name.encode()])))
    result = bellfit.learn(log, gamma=world.gamma, seed=seed)

    def gain(rule):
        episodes = PAIRED_STEPS // world.length
        return world.value(rule, episodes=episodes) - world.value(usual, episodes=episodes)

    logged = truths(name, CASES[name].truths)[1]
    own = gain(world.acting(result.policy))
    best = truths(f"{name} optimum", partial(gain, world.optimum))
    return outcome(result, logged + own, logged) | {"closed": own / best if best > 1e-9 else None}


def learn(name, label, seed, truths):
    if name in CASES:
        return learn_case(name, seed, truths)
    world, rng = world_of(name), np.random.default_rng([seed, 1, *label.encode()])
    episodes, exploring, _ = SPECIAL_LEARNING.get(name, LEARNING)[label]
    episodes *= 10 if name == "Adverts" else 1
    log = world.read(world.table(problems.behaviour_of(name, exploring), episodes, rng))
    result = bellfit.learn(as_given(name, log), gamma=world.gamma, seed=seed)
    policy = world.acting(result.policy)
    logged = truths(f"{name} {exploring}", partial(problems.behaviour_value, name, exploring))
    # The truth needs far more episodes than the log, or its own noise counts against the interval.
    truth = problems.true_value(name, policy, 1500 if name in CONTROL else 8000 if episodes >= 1000 else 4000)
    if name in CONTROL:
        played = world.table(policy, 100, np.random.default_rng(0))
        return outcome(result, truth, logged) | {"return": played["reward"].sum() / 100}
    best = truths(f"{name} optimum", partial(problems.optimal_value, name))
    return outcome(result, truth, logged) | {"closed": (truth - logged) / (best - logged)}


def placebo(name, label, seed, truths):
    world, rng = Placebo(world_of(name)), np.random.default_rng([seed, 2])
    log = world.read(world.table(world.following(world.habit, 0.5), 3000 if name == "Adverts" else 200, rng))
    return {"claims": bellfit.learn(as_given(name, log), gamma=world.gamma, seed=seed).recommendation == "adopt"}


def planned(name):
    if name not in PROBLEMS:
        yield evaluate, "own", CASES[name].runs if name in CASES else SOURCE_RUNS if name in SOURCES else HARD_RUNS
        yield learn, "own", CASES[name].learning_runs if name in CASES else 0
        return
    yield from ((evaluate, label, setting.runs) for label, setting in SETTINGS.items())
    yield from ((learn, label, plan[2]) for label, plan in SPECIAL_LEARNING.get(name, LEARNING).items())
    if name in PLACEBOS:
        yield placebo, "placebo", PLACEBO_RUNS


def share(rows, column):
    return f"{rows[column].mean():.0%}" if column in rows.columns and rows[column].count() else "-"


def coverage(rows):
    return [len(rows), rows["value"].count(), *(share(rows, column) for column in ("value", "logged", "improvement"))]


def median_width(rows):
    """With a reference, also the ratios to its widths, for the value and for the improvement."""
    if not rows["width"].count():
        return "-"
    own = f"{rows['width'].median():.3g}"
    if "reference_width" not in rows.columns or not rows["reference_width"].count():
        return own
    ratios = (rows[column].median() / rows[f"reference_{column}"].median() for column in ("width", "gain_width"))
    return f"{own} ({', '.join(f'{ratio:.2f}' for ratio in ratios)})"


def quality(name, rows):
    rows = rows.filter(pl.col("setting").is_in(["1,000", "20,000", "random"]))
    column, digits = ("return", 0) if name in CONTROL else ("truth", 3) if name == "Sepsis" else ("closed", 2)
    return f"{column} {rows[column].mean():.{digits}f}, least {rows[column].min():.{digits}f}"


def report(runs):
    def table(title, header, chosen, by, cells):
        if len(chosen):
            groups = chosen.partition_by(by, as_dict=True).items()
            print_table([title, *header], [[key, *cells(key, rows)] for (key,), rows in groups])

    head = ["runs", "answered", "value", "logged value", "improvement"]
    evaluated = runs.filter(job="evaluate")
    is_refused = (pl.col("verdict") == "unsupported") & pl.col("setting").is_in(WELL_COVERED)
    for by in ("problem", "setting"):
        table(
            f"ordinary, by {by}",
            [*head, "well covered but refused"],
            evaluated.filter(pl.col("problem").is_in(list(PROBLEMS))),
            by,
            lambda _, rows: [*coverage(rows), len(rows.filter(is_refused))],
        )
    for suite, names in list(SUITES.items())[1:]:
        table(
            suite,
            [*head, "weak", "false gains", "median width", *["refused by name"] * (names is SOURCES)],
            evaluated.filter(pl.col("problem").is_in(list(names))),
            "problem",
            lambda name, rows: [
                *coverage(rows),
                len(rows.filter(verdict="weak")),
                share(rows, "false_gain"),
                median_width(rows),
                *([rows["is_named"].sum()] if name in SOURCES else []),
            ],
        )
    table(
        "misleading, learned",
        [*head, "false gains", "gap closed"],
        runs.filter(job="learn", setting="own"),
        "problem",
        lambda _, rows: [*coverage(rows), share(rows, "false_gain"), share(rows, "closed")],
    )
    learned = runs.filter(pl.col("setting") != "own", job="learn")
    table("learn", [*head, "policy"], learned, "problem", lambda name, rows: [*coverage(rows), quality(name, rows)])
    placebos = runs.filter(job="placebo")
    table("no effect", ["runs", "claim a gain"], placebos, "problem", lambda _, rows: [len(rows), rows["claims"].sum()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=";".join(SUITES))
    parser.add_argument("--jobs", default="evaluate,learn,placebo")
    parser.add_argument("--share", type=float, default=1.0, help="run this share of the seeds")
    parser.add_argument("--runs", type=Path, default=Path("out/calibration.jsonl"))
    options = parser.parse_args()
    options.runs.parent.mkdir(parents=True, exist_ok=True)
    options.runs.touch()
    truths = Truths(options.runs.with_name("truths.json"))
    done = {tuple(json.loads(line).values())[:4] for line in options.runs.read_text().splitlines()}
    for name in (name for given in options.only.split(";") for name in SUITES.get(given, [given])):
        for job, label, runs in planned(name):
            for seed in range(math.ceil(runs * options.share) if job.__name__ in options.jobs else 0):
                key = {"job": job.__name__, "problem": name, "setting": label, "seed": seed}
                if tuple(key.values()) not in done:
                    line = json.dumps(key | job(name, label, seed, truths))
                    with options.runs.open("a") as file:
                        file.write(line + "\n")
    report(pl.DataFrame([json.loads(line) for line in options.runs.read_text().splitlines()], infer_schema_length=None))


if __name__ == "__main__":
    main()
