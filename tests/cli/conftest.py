import numpy as np
import polars as pl
import pytest


@pytest.fixture
def calls():
    """One decision a customer. `call` earns 3 from the new and 0 from the old, and `mail` earns 1 from both."""
    rng = np.random.default_rng(0)
    kind, action = np.tile(["new", "old"], 300), rng.choice(["call", "mail"], 600)
    reward = np.where(action == "mail", 1.0, 3.0 * (kind == "new")) + rng.normal(0, 0.3, 600)
    return pl.DataFrame({"kind": kind, "action": action, "reward": reward.round(3)})


@pytest.fixture
def csv(tmp_path):
    def write(frame, name="log.csv"):
        frame.write_csv(tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def policy(cli, csv, calls, tmp_path):
    """The file of the policy that calls the new and mails the old."""
    assert cli("learn", csv(calls), "--horizon", 1, "--out", tmp_path / "learned").status == 0
    return tmp_path / "learned" / "policy.bellfit"
