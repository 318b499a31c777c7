import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from tiny_logs import always, exact_log, log_of, simulated

import bellfit
from bellfit.instances.worlds.wide import Furnace
from bellfit.studies.frame.runner import studies

pytest.importorskip("optax")

STATES = {"x": list(range(5))}


def small(**settings):
    return bellfit.Network(**{"steps": 3000, "decay": 0, "rate": 0.005} | settings)


def test_fqi_and_fqe_reach_the_exact_values_of_the_logs_own_model():
    log, transitions, rewards = exact_log(0)
    model = bellfit.FiniteMDP(transitions, rewards, gamma=0.7)
    assert bellfit.fqi(log, small(), gamma=0.7).q(STATES) == pytest.approx(bellfit.solve(model).q, abs=0.1)
    second = bellfit.evaluate_policy(model, np.ones(5, int)).q
    assert bellfit.fqe(log, always(1), small(), gamma=0.7).q(STATES) == pytest.approx(second, abs=0.1)


@pytest.mark.parametrize(("gradient", "values"), [("semi", [0.5, 1, 0]), ("residual", [0.5, 0.75, 0.25])])
def test_only_the_residual_gradient_is_biased_by_a_random_move(gradient, values):
    log = log_of([("a", 0, 0), ("b", 0, 1), "end"], [("a", 0, 0), ("c", 0, 0), "end"], copies=50)
    fit = bellfit.fqi(log, small(gradient=gradient), gamma=1)
    assert fit.q({"state": ["a", "b", "c"]})[:, 0] == pytest.approx(values, abs=0.05)


def test_the_penalty_lowers_an_action_that_is_seldom_taken():
    log = log_of(*[[("a", "usual", 0), "end"]] * 19, [("a", "rare", 1), "end"], copies=10)
    chosen = [bellfit.fqi(log, small(conservative=weight)).policy.act({"state": ["a"]}) for weight in (0, 30)]
    assert chosen == [["rare"], ["usual"]]


def test_a_networks_interval_holds_on_a_wide_log_and_it_acts_without_jax(tmp_path):
    world = Furnace(sensors=40)
    table = simulated(world, 300, 0.5)
    result = bellfit.learn(table, gamma=world.gamma, method=bellfit.Network(steps=3000, decay=12))
    truth = world.returns(world.acting(result.policy), 2000, np.random.default_rng(1)).mean()
    assert result.method == "network"
    assert result.value.low < truth < result.value.high

    policy = bellfit.fqi(world.read(table), bellfit.Network(steps=200), gamma=0.3).policy
    policy.save(tmp_path / "policy.bellfit")
    table.head(50).write_parquet(tmp_path / "rows.parquet")
    program = "import sys; sys.modules['jax'] = None; import bellfit; "
    program += "print(*bellfit.load_policy('policy.bellfit').act('rows.parquet'))"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.split() == policy.act(table.head(50))


def test_dqn_learns_to_balance_a_pole():
    run = bellfit.explore(gymnasium.make("CartPole-v1"), horizon=200, episodes=200, method="dqn")
    assert run.final_return > 100  # Random play lasts about 22 steps.


def test_the_study_of_dqn_and_brm_needs_noise():
    (study,) = studies("dqn-and-brm")
    assert study.run(runs=1).holds
    assert not study.run(runs=1, noisy=False).holds


@pytest.mark.parametrize(
    "settings", [{"hidden": "64"}, {"hidden": (0,)}, {"gradient": "full"}, {"rate": 0}, {"batch": 10**6}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(bellfit.BellfitError, match=next(iter(settings))):
        bellfit.Network(**settings)


def test_a_missing_extra_gets_the_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "bellfit.approx.network_training", raising=False)
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(bellfit.BellfitError, match=r"pip install .*\[neural\]"):
        bellfit.fqi(exact_log(0)[0], bellfit.Network())
