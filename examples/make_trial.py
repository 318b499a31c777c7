"""Simulate the tutorial's trial of two treatments in a row for back pain. No patient in it is real.

    python examples/make_trial.py

Exercise suits patients under 55 and the drug suits the others. An injection helps if the pain is still 5 or more at
week 6, and otherwise costs a little. Both treatments are drawn by a coin.
"""

from pathlib import Path

import numpy as np
import polars as pl

PATIENTS = 800
SITES = np.array(["north", "south", "east", "west"])


def trial(rng: np.random.Generator) -> pl.DataFrame:
    site, age, pain = rng.integers(4, size=PATIENTS), rng.integers(25, 81, PATIENTS), rng.integers(5, 11, PATIENTS)
    exercises, injected = rng.random((2, PATIENTS)) < 0.5
    suits = exercises == (age < 55)
    later_pain = (pain - 1.5 - 2 * suits + rng.normal(0, 1.2, PATIENTS)).round().clip(0, 10).astype(int)
    injection = np.where(later_pain >= 5, 8, -5)
    mobility = 80 - 3 * later_pain + 3 * suits + injected * injection + 2 * site + rng.normal(0, 6, PATIENTS)
    return pl.DataFrame(
        {
            "patient": [f"P{number:03}" for number in range(1, PATIENTS + 1)],
            "site": SITES[site],
            "age": age,
            "pain_0": pain,
            "treatment_0": np.where(exercises, "exercise", "drug"),
            "pain_6": later_pain,
            "treatment_6": np.where(injected, "injection", "continue"),
            "mobility": mobility.round().astype(int),
        }
    )


if __name__ == "__main__":
    trial(np.random.default_rng(0)).write_csv(Path(__file__).with_name("trial.csv"))
