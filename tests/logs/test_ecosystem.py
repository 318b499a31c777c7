import json

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bellfit
from bellfit.instances.worlds.business import Offers, Pricing
from bellfit.instances.worlds.recording import Dropout, NoisyCopy

minari = pytest.importorskip("minari")


def transitions(log):
    following = np.where(log.terminated[:, None], 0, log.states[log.next_point])
    return np.column_stack([log.episode, log.states[log.point], log.action, log.reward, log.terminated, following])


def dataset(folder, observation_space, episodes, action_space=None):
    """Write episodes of (observations, actions, terminated) with Minari itself. Each reward is its action."""
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    storage = MinariStorage.new(folder / "data", observation_space, action_space or gym.spaces.Discrete(3, start=-1))
    storage.update_metadata({"dataset_id": "test/made-v0", "minari_version": minari.__version__})
    storage.update_episodes(
        EpisodeBuffer(
            observations=seen,
            actions=actions,
            rewards=[float(np.sum(action)) for action in actions],
            terminations=[False] * (len(actions) - 1) + [ended],
            truncations=[False] * (len(actions) - 1) + [True],
        )
        for seen, actions, ended in episodes
    )
    return folder


def test_arrays_keep_terminations_apart_from_timeouts():
    log = bellfit.read_arrays(
        np.arange(7.0)[:, None], [[0], [1], [0], [1], [0], [1], [0]], np.ones((7, 1)),
        [0, 1.0, 0, 0, 0, 0, 0], [0, 1, 0, 0, 1, 0, 0],
    )  # fmt: skip
    assert (log.episodes, log.state_columns) == (3, ["obs_0"])
    assert transitions(log)[:, [1, 4, 5]].tolist() == [[0, 0, 1], [1, 1, 0], [2, 0, 3], [3, 0, 4], [5, 0, 6]]


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=12))
def test_with_next_observations_every_row_is_a_transition(flags):
    terminals, timeouts = np.array(flags).T
    seen = np.arange(len(flags)) * 1.5
    log = bellfit.read_arrays(seen, np.arange(len(flags)) % 2, -seen, terminals, timeouts, seen + 1.5)
    assert log.episodes == 1 + (terminals | timeouts)[:-1].sum()
    assert np.array_equal(transitions(log)[:, [1, 3, 4, 5]].T, [seen, -seen, terminals, (seen + 1.5) * ~terminals])


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"observations": np.zeros((4, 2))}, "terminals has 3 rows, but obs_0 has 4"),
        ({"actions": np.zeros((3, 2))}, "discrete"),
        ({"terminals": [0, 2, 1]}, r"terminals\[1\] is 2"),
        ({"observations": [[1, 2], [3], [4]]}, "differ in shape"),
        ({"observations": None}, "Give an array"),
        ({"next_observations": np.zeros((3, 1))}, "differ in their parts"),
        ({"rewards": [0, np.nan, 1]}, "episode 0, step 1"),
    ],
)
def test_bad_arrays_are_named(changed, message):
    arrays = {"observations": np.eye(3, 2), "actions": [0, 1, 0], "rewards": [0, 0, 1], "terminals": [0, 0, 1]}
    with pytest.raises(bellfit.BellfitError, match=message):
        bellfit.read_arrays(**arrays | changed)


def test_a_minari_dataset_keeps_its_offsets_parts_and_endings(tmp_path):
    box, switch = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Discrete(2)
    space = gym.spaces.Dict(place=box, more=gym.spaces.Tuple([switch]))
    episodes = [
        ({"place": np.float32([[1, 2], [3, 4], [5, 6]]), "more": ([0, 1, 0],)}, [-1, 1], False),
        ({"place": np.float32([[7, 8], [9, 9]]), "more": ([1, 1],)}, [0], True),
    ]
    log = bellfit.read_minari(dataset(tmp_path, space, episodes))
    assert (log.state_columns, log.actions) == (["obs_more_0", "obs_place_0", "obs_place_1"], (-1, 0, 1))
    assert transitions(log).tolist() == [
        [0, 0, 1, 2, 0, -1, 0, 1, 3, 4],
        [0, 1, 3, 4, 2, 1, 0, 0, 5, 6],
        [1, 1, 7, 8, 1, 0, 1, 0, 0, 0],
    ]


def test_a_dataset_is_found_by_its_id_and_may_be_filtered(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    (folder := tmp_path / "test" / "made-v0").mkdir(parents=True)
    dataset(folder, gym.spaces.Discrete(9), [([4, 5], [0], False), ([6, 7, 8], [1, -1], True)])
    assert bellfit.read_minari("test/made-v0").schema.columns[0].categories == (4, 5, 6, 7, 8)
    longer = minari.load_dataset("test/made-v0").filter_episodes(lambda episode: len(episode) > 1)
    assert bellfit.read_minari(longer).reward.tolist() == [1, -1]
    with pytest.raises(bellfit.BellfitError, match="There is no Minari dataset"):
        bellfit.read_minari("test/other-v0")


def test_the_environment_that_a_dataset_names_is_never_made(tmp_path, monkeypatch):
    path = dataset(tmp_path, gym.spaces.Discrete(9), [([4, 5], [0], True)]) / "data" / "metadata.json"
    metadata = json.loads(path.read_text()) | {"env_spec": gym.spec("FrozenLake-v1").to_json()}
    made = []
    monkeypatch.setattr(gym, "make", made.append)
    path.write_text(json.dumps(metadata))
    assert bellfit.read_minari(tmp_path).transitions == 1
    del metadata["observation_space"]
    path.write_text(json.dumps(metadata))
    with pytest.raises(bellfit.BellfitError, match="would run code"):
        bellfit.read_minari(tmp_path)
    assert made == []


def test_a_box_of_one_number_holds_amounts(tmp_path):
    amounts = np.random.default_rng(0).random((40, 2, 1)).astype(np.float32)
    dataset(tmp_path, gym.spaces.Discrete(9), [([4, 5, 6], two, True) for two in amounts], gym.spaces.Box(0, 1))
    log = bellfit.read_minari(tmp_path)
    np.testing.assert_allclose(log.amount[log.point], amounts.ravel(), atol=1e-6)


def test_several_amounts_and_damage_are_refused(tmp_path):
    dataset(tmp_path, gym.spaces.Discrete(9), [([4, 5], np.zeros((1, 2)), True)], gym.spaces.Box(0, 1, (2,)))
    with pytest.raises(bellfit.BellfitError, match="needs Discrete"):
        bellfit.read_minari(tmp_path)
    (tmp_path / "data" / "metadata.json").write_text("{")
    with pytest.raises(bellfit.BellfitError, match="damaged"):
        bellfit.read_minari(tmp_path)


@pytest.mark.parametrize("world", [Offers(), Pricing()])
def test_a_log_comes_back_from_minari_as_it_was(world, tmp_path):
    log = world.read(world.table(world.following(world.habit, 0.5), 12, np.random.default_rng(0)))
    bellfit.write_minari(log, tmp_path / "out")
    assert minari.MinariDataset(tmp_path / "out" / "data").total_steps == log.transitions
    back = bellfit.read_minari(tmp_path / "out")
    assert (back.schema, back.horizon) == (log.schema, log.horizon)
    assert np.array_equal(back.fingerprints, log.fingerprints)
    assert np.array_equal(transitions(back), transitions(log), equal_nan=True)
    with pytest.raises(bellfit.BellfitError, match="exists"):
        bellfit.write_minari(log, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_numbered_actions_keep_their_numbers_and_loose_transitions_are_refused(tmp_path):
    table = pl.DataFrame({"x": [0.5, 1.5], "action": [2, 0], "reward": [0, 1], "next_x": [1.5, 2.5]})
    table = table.with_columns(terminated=False)
    with pytest.raises(bellfit.BellfitError, match="whole episodes"):
        bellfit.write_minari(bellfit.read_log(table), tmp_path)
    bellfit.write_minari(bellfit.read_log(table.with_columns(episode=0)), tmp_path)
    (episode,) = minari.MinariDataset(tmp_path / "data")
    assert (episode.actions.tolist(), episode.observations.ravel().tolist()) == ([2, 0], [0.5, 1.5, 2.5])
    assert episode.truncations.tolist() == [False, True]


def test_the_commands_read_a_datasets_folder(cli, tmp_path):
    world = Offers()
    log = world.read(world.table(world.following(world.habit, 0.6), 40, np.random.default_rng(0)).drop("propensity"))
    bellfit.write_minari(log, tmp_path / "offers")
    learned = cli("learn", tmp_path / "offers", "--out", tmp_path, "--json").json
    assert learned["value"] == bellfit.learn(log).to_dict()["value"]
    scored = cli("evaluate", tmp_path / "offers", "--policy", tmp_path / "policy.bellfit", "--json").json
    assert scored["value"] == learned["value"]
    assert "roles are fixed" in cli("learn", tmp_path / "offers", "--action", "a", "--out", tmp_path).err


def test_a_round_trip_keeps_dropouts_lone_rows_and_propensities(tmp_path):
    world = Dropout()
    log = world.read(world.table(world.behaviour, 150, np.random.default_rng(0)))
    assert len(np.unique(log.episode)) < log.episodes
    bellfit.write_minari(log, tmp_path)
    back = bellfit.read_minari(tmp_path)
    for name in ("states", "taken", "starts", "cut_off", "next_point", "propensity", "fingerprints"):
        assert np.array_equal(getattr(back, name), getattr(log, name)), name
    values = [
        bellfit.fqi(one, bellfit.Table(), gamma=0.9).start_value
        for one in (log, back, bellfit.read_minari(tmp_path, categorical="obs_0"))
    ]
    assert values == pytest.approx([values[0]] * 3, rel=0.01)


def test_a_round_trip_keeps_an_unflagged_time_limit(tmp_path):
    row = np.arange(200)
    table = {"episode": row // 5, "x": row % 3, "action": row % 2, "reward": 1 + 0 * row, "terminated": row % 5 == 4}
    bellfit.write_minari(bellfit.read_log(table), tmp_path)
    fit = bellfit.fqi(bellfit.read_minari(tmp_path), bellfit.Table(), gamma=0.5)
    assert fit.start_value == pytest.approx(2 - 0.5**4)


def test_arrays_and_datasets_are_checked_for_leaks_and_can_be_vouched_for(tmp_path):
    table = NoisyCopy().table(NoisyCopy().behaviour, 100, np.random.default_rng(0))
    seen = table.select("heat", "salt", "rating").to_numpy()
    arrays = (seen, (table["action"] == "water").cast(int), *table.select("reward", "terminated", "truncated"))
    with pytest.raises(bellfit.BellfitError, match=r'the arrays: column "obs_2" .*noisy copy'):
        bellfit.read_arrays(*arrays)
    assert bellfit.read_arrays(*arrays, ignore="obs_2").state_columns == ["obs_0", "obs_1"]
    assert len(bellfit.read_arrays(*arrays, state="obs_0,obs_1,obs_2").state_columns) == 3

    rng = np.random.default_rng(0)
    actions = rng.integers(-1, 2, size=(4, 51))
    episodes = [(np.column_stack([rng.normal(size=51), taken]), taken[:-1], False) for taken in actions]
    dataset(tmp_path, gym.spaces.Box(-9, 9, (2,), float), episodes)
    with pytest.raises(bellfit.BellfitError, match='column "obs_1"'):
        bellfit.read_log(tmp_path)
    assert bellfit.read_log(tmp_path, ignore="obs_1").state_columns == ["obs_0"]
    assert bellfit.read_minari(tmp_path, state=["obs_0", "obs_1"]).state_columns == ["obs_0", "obs_1"]


@pytest.mark.parametrize(
    ("episodes", "options"),
    [
        (20, {"adjust": "site", "outcomes": "cost", "per": 2}),
        (20, {"action": "dose", "continuous": True}),
        (1, {}),
        (400, {"horizon": 1, "count": "site"}),
    ],
)
def test_a_round_trip_keeps_the_further_roles(episodes, options, tmp_path):
    rng = np.random.default_rng(0)
    row = np.arange(400)
    table = dict(zip(("x", "reward", "cost", "dose"), rng.normal(size=(4, len(row))), strict=True))
    table |= {"episode": row * episodes // len(row), "step": row, "site": 1 + row % 2, "action": row % 3}
    log = bellfit.read_log(table, ends="truncated", **options)
    bellfit.write_minari(log, tmp_path)
    back = bellfit.read_minari(tmp_path)
    assert (back.schema, back.has_starts, back.outcome_names) == (log.schema, log.has_starts, log.outcome_names)
    assert np.array_equal(transitions(back), transitions(log))
    for name in ("weight", "outcomes", "elapsed", "count", "position", "amount"):
        assert np.array_equal(getattr(back, name), getattr(log, name)), name
