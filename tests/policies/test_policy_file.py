import json
import pkgutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_logs import simulated

import bellfit
from bellfit import Forest, Fourier, Linear, Radial, Table
from bellfit.base.archive import archive_bytes, read_archive
from bellfit.instances.worlds.business import Offers
from bellfit.policies.format import PARTS

FIXTURES = Path(__file__).parent / "format_1"
TABLE = simulated(Offers(), 40)
FRESH = simulated(Offers(), 10, seed=1).with_columns(pl.col("region").replace("A", "never seen"))


def fitted(function_class):
    return bellfit.fqi(bellfit.read_log(TABLE), function_class, gamma=0.5).policy


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.bellfit"
    fitted(Forest(trees=2, min_leaf=20)).save(path)
    return path


@pytest.mark.parametrize("function_class", [Table(), Forest(trees=3), Linear(), Linear(Fourier(1)), Linear(Radial(10))])
def test_a_loaded_policy_acts_as_the_saved_one(function_class, tmp_path):
    policy = fitted(function_class)
    policy.save(tmp_path / "p")
    loaded = bellfit.load_policy(tmp_path / "p")
    assert loaded.act(FRESH) == policy.act(FRESH) == policy.act(FRESH.select(reversed(FRESH.columns)))
    assert np.array_equal(loaded.covered(FRESH), policy.covered(FRESH))
    assert [loaded.actions[best] for best in loaded.probabilities(FRESH).argmax(axis=1)] == loaded.act(FRESH)
    assert loaded.act(FRESH.clear()) == []


def test_rows_outside_the_log_are_marked(saved):
    row = {"engagement": 0.4, "segment": "family", "region": "B", "age": 40}
    rows = pl.DataFrame(
        [row, row | {"age": None}, row | {"engagement": 7.0}, row | {"region": "Z"}, row | {"engagement": None}]
    )
    assert bellfit.load_policy(saved).covered(rows).tolist() == [True, True, False, False, False]


def test_a_policy_that_runs_user_code_cannot_be_saved(tmp_path):
    with pytest.raises(bellfit.BellfitError, match="holds none"):
        fitted(Linear(lambda states: np.ones(len(states)))).save(tmp_path / "p")
    assert not list(tmp_path.iterdir())


def test_a_newer_file_says_to_upgrade(tmp_path):
    (tmp_path / "p").write_bytes(safetensors.numpy.save({}, {"bellfit": json.dumps({"format_version": 3})}))
    with pytest.raises(bellfit.BellfitError, match="Upgrade"):
        bellfit.load_policy(tmp_path / "p")


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_file_is_refused_or_acts_as_before(saved, data):
    content = bytearray(saved.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    damaged = saved.with_name("damaged")
    damaged.write_bytes(content[: data.draw(st.sampled_from([len(content), place]))])
    try:
        policy = bellfit.load_policy(damaged)
    except bellfit.BellfitError:
        return
    assert policy.act(FRESH) == bellfit.load_policy(saved).act(FRESH)


@pytest.mark.parametrize("spoil", [lambda a: a[:-1], lambda a: a + 10**6, lambda a: -a - 1, lambda a: a.astype(float)])
@pytest.mark.parametrize("name", ["nodes.left", "nodes.column", "tree_starts", "axes.column"])
def test_trees_that_point_nowhere_are_refused_though_the_checksum_holds(saved, name, spoil):
    metadata, arrays = read_archive(saved, "policy")
    arrays[f"policy.function.{name}"] = spoil(arrays[f"policy.function.{name}"])
    saved.with_name("spoiled").write_bytes(archive_bytes("policy", metadata, arrays))
    with pytest.raises(bellfit.BellfitError, match="damaged"):
        bellfit.load_policy(saved.with_name("spoiled"))


@pytest.mark.parametrize("name", ["table", "forest", "polynomial", "fourier", "radial", "blend", "network", "scores"])
def test_files_of_format_1_still_act_the_same(name):
    states = pl.read_csv(FIXTURES / "states.csv")
    assert bellfit.load_policy(FIXTURES / f"{name}.bellfit").act(states) == states[name].to_list()


def test_the_format_names_every_field_of_every_part():
    for part in PARTS.values():
        saved = [field for field in fields(pkgutil.resolve_name(part.location)) if field.metadata.get("saved", True)]
        assert set(part.fields.values()) == {field.name for field in saved}


def test_a_file_of_format_1_still_leaves_out_the_episodes_that_chose_it(tmp_path):
    """Release 0.1.0 learned it from this log, and held out 18 of the 60 episodes."""
    policy = bellfit.load_policy(FIXTURES / "learned.bellfit")
    policy.save(tmp_path / "again")
    for loaded in (policy, bellfit.load_policy(tmp_path / "again")):
        assert loaded.act({"wear": [0, 3]}) == ["keep", "replace"]
        assert bellfit.evaluate(FIXTURES / "learned.csv", loaded, gamma=0.9).scored_episodes == 18
    fresh = pl.read_csv(FIXTURES / "learned.csv").with_columns(pl.col("reward") + 0.001)
    assert bellfit.evaluate(fresh, policy).scored_episodes == 60


def visits(seed):
    rng = np.random.default_rng(seed)
    person, visit = np.indices((150, 3)).reshape(2, -1)
    cells = {"person": person, "step": visit, "x": rng.normal(size=450), "site": rng.choice(["n", "s"], 450)}
    return pl.DataFrame(cells | {"drug": rng.choice(["a", "b"], 450), "reward": np.ones(450)})


def policy_of_visits(tmp_path, gamma=0.5, **options):
    log = bellfit.read_log(visits(0), episode="person", action="drug", **options)
    bellfit.fqi(log, Linear(), gamma=gamma).policy.save(tmp_path / "p")
    return bellfit.load_policy(tmp_path / "p")


def test_the_discount_the_horizon_and_the_roles_become_the_defaults(tmp_path):
    policy = policy_of_visits(tmp_path, horizon=3, adjust="site")
    result = bellfit.evaluate(visits(1).with_columns(new=pl.col("x").sin()), policy)
    assert result.value.estimate == pytest.approx(1 + 0.5 + 0.25)
    assert result.log.state_columns == ["x", "new", "step"]
    assert bellfit.compare(visits(1).drop("site"), {"a": bellfit.Always("a"), "p": policy})["a"].gamma == 0.5
    assert bellfit.evaluate(visits(1), policy, gamma=1).value.estimate == pytest.approx(3)


def test_a_chosen_state_carries_over_only_to_a_table_with_the_same_columns(tmp_path):
    policy = policy_of_visits(tmp_path, horizon=3, state="x")
    assert bellfit.evaluate(visits(1), policy).log.state_columns == ["x", "step"]
    assert "new" in bellfit.evaluate(visits(1).with_columns(new=pl.col("x").sin()), policy).log.state_columns


def test_discounts_that_do_not_agree_must_be_settled(tmp_path):
    policies = {str(gamma): policy_of_visits(tmp_path, gamma, horizon=3) for gamma in (0.5, 0.9)}
    with pytest.raises(bellfit.BellfitError, match="different discounts"):
        bellfit.compare(visits(1), policies)
    timed = policy_of_visits(tmp_path, horizon=3, per=2)
    assert bellfit.evaluate(visits(1), timed).value.estimate == pytest.approx(1 + 0.5**0.5 + 0.5)
    with pytest.raises(bellfit.BellfitError, match="per 2"):
        bellfit.evaluate(bellfit.read_log(visits(1), episode="person", action="drug", horizon=3), timed)
