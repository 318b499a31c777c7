import numpy as np
import polars as pl
import pytest

from bellfit.logs.read import read_log


@pytest.fixture
def read(tmp_path):
    """Read a log from CSV text, in which a semicolon and a space part the lines."""

    def call(text, **options):
        (tmp_path / "log.csv").write_text(text.replace("; ", "\n"), encoding="utf-8")
        return read_log(tmp_path / "log.csv", **options)

    return call


@pytest.fixture
def machines():
    """Sixty machines for ten steps. Wear grows until a replacement, and the logged choices are partly random."""
    rng = np.random.default_rng(0)
    rows = []
    for episode in range(60):
        wear = rng.uniform(0, 3)
        for step in range(10):
            action = "replace" if rng.random() < 0.1 + 0.08 * wear else "keep"
            reward = (-2.0 if action == "replace" else -0.1 * wear) + 0.1 * rng.normal()
            rows.append((episode, step, wear, str(rng.choice(["north", "south"])), action, reward, step == 9))
            wear = rng.uniform(0, 1) + (wear if action == "keep" else 0)
    return pl.DataFrame(rows, ["episode", "step", "wear", "site", "action", "reward", "truncated"], orient="row")
