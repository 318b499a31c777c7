"""No episode scores a policy that it helped to choose, and no fresh episode is taken for an old one."""

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.approx.decision_tree import Leaf
from bellfit.base.archive import read_archive
from bellfit.logs.dataset import Dataset
from bellfit.policies.policy import Policy
from bellfit.policies.provenance import Provenance
from bellfit.policies.targets import LearnedTarget

EPISODES = 400


def noise(seed, levels, episodes=EPISODES, steps=3, first=0):
    """Coin flips, from so many first states, or with none from a number that never repeats."""
    rng = np.random.default_rng(seed)
    episode, step = np.indices((episodes, steps)).reshape(2, -1)
    x = rng.integers(levels, size=len(step)) if levels else rng.normal(size=len(step))
    action = rng.choice(["a", "b"], len(step))
    return pl.DataFrame(
        {"episode": first + episode, "step": step, "x": x, "action": action, "reward": rng.integers(2, size=len(step))}
    )


def read(table, **options):
    return bellfit.read_log(table, state="x", ends="terminated", **options)


def chosen_on(table, **options):
    log = read(table, **options)
    return Policy(log.schema, Leaf((0, 1)), provenance=Provenance.of_fit(log))


def found(policy, table, **options):
    """Return how many episodes are recognised, or "hidden"."""
    recognised = LearnedTarget(policy).training_episodes(Dataset.of(read(table, **options)))
    return "hidden" if recognised.more_are_hidden else int(recognised.episodes[0].sum())


def renumbered(table):
    return table.with_columns(pl.col("episode") * 7 + 10_000)


def mixed(old, new):
    return pl.concat([renumbered(old), new.with_columns(pl.col("episode") * 21 + 10_001)])


@pytest.mark.parametrize("levels", [0, 1, 4, 300])
def test_episodes_are_recognised_when_they_have_grown_and_others_have_joined(levels):
    grown = noise(0, levels, steps=4)
    policy = chosen_on(grown.filter(pl.col("step") < 3))
    later = pl.concat([grown, noise(1, levels, first=EPISODES)]).with_columns(other=1.5)
    assert found(policy, later.sample(fraction=1, shuffle=True, seed=0)) == EPISODES


def test_episodes_with_new_numbers_or_none_are_recognised_by_their_first_states():
    old = noise(0, 0, steps=1)
    later = pl.concat([old.head(100), noise(1, 0, steps=1, first=EPISODES)])
    assert found(chosen_on(old), renumbered(later)) == 100
    assert found(chosen_on(old), later.drop("episode"), horizon=1) == 100


@pytest.mark.parametrize("levels", [1, 4, 300])
@pytest.mark.parametrize(
    "change", [renumbered, lambda table: table.with_columns(episode=EPISODES - 1 - pl.col("episode"))]
)
def test_old_episodes_that_stand_together_are_recognised_under_new_numbers(levels, change):
    old = noise(0, levels)
    assert found(chosen_on(old), change(old)) == EPISODES
    assert found(chosen_on(old), change(pl.concat([old, noise(1, levels, first=EPISODES)]))) == EPISODES


@pytest.mark.parametrize("levels", [1, 4, 300])
def test_old_episodes_with_few_first_states_that_are_mixed_with_new_ones_are_hidden(levels):
    old = noise(0, levels)
    assert found(chosen_on(old), mixed(old, noise(1, levels, 100))) == "hidden"


def test_a_log_that_holds_every_rare_first_state_hides_the_old_episodes():
    old = noise(0, 300, 150, steps=1)
    assert found(chosen_on(old), mixed(old, noise(1, 300, 200, steps=1))) == "hidden"


def test_the_sketch_finds_old_episodes_in_a_moving_window_with_one_first_state():
    table = noise(0, 1, 4500, steps=1)
    assert found(chosen_on(table.head(3000)), table.tail(3000)) == 1500


def test_a_small_moving_window_with_one_first_state_leaves_out_the_old_numbers():
    table = noise(0, 1, 150, steps=1)
    assert found(chosen_on(table.head(100)), table.tail(100)) == 50
    assert found(chosen_on(table.head(100)), noise(1, 1, 150, steps=1)) == 0


@pytest.mark.parametrize(
    ("column", "is_varied"),
    [("reward", pl.col("step") == 0), ("reward", pl.col("step") == 2), ("x", pl.col("step") > 0)],
)
def test_one_number_that_varies_shows_old_episodes_among_many_more_new_ones(column, is_varied):
    def table(seed, episodes):
        amounts = pl.Series(np.random.default_rng(seed).normal(size=3 * episodes))
        return noise(seed, 1, episodes).with_columns(pl.when(is_varied).then(amounts).otherwise(0).alias(column))

    policy = chosen_on(table(0, EPISODES))
    assert found(policy, mixed(table(0, EPISODES), table(1, 4 * EPISODES))) == "hidden"
    assert [found(policy, table(seed, 4 * EPISODES)) for seed in range(1, 5)] == [0] * 4


def test_long_courses_of_coin_flips_show_old_episodes_among_more_new_ones():
    old = noise(0, 1, 2000, steps=8)
    assert found(chosen_on(old), mixed(old, noise(1, 1, 6000, steps=8))) == "hidden"


def test_noise_seldom_shows_a_gain_where_nothing_tells_old_episodes_from_new():
    results = []
    for seed in range(0, 40, 2):
        old = noise(seed, 16, steps=1)
        policy = bellfit.fqi(read(old), bellfit.Table()).policy
        results.append(bellfit.evaluate(read(mixed(old, noise(seed + 1, 16, 800, steps=1))), policy))
    assert sum(result.improves for result in results) <= 2
    assert any("too much alike" in reason for result in results for reason in result.reasons)


def test_a_clear_gain_on_a_fresh_plain_log_keeps_its_interval():
    def table(seed):
        return noise(seed, 4, steps=1).with_columns(pl.col("reward") + (pl.col("action") == "a"))

    policy = bellfit.fqi(read(table(0)), bellfit.Table()).policy
    result = bellfit.evaluate(read(table(1)), policy)
    assert (result.verdict, result.improves) == ("supported", True)
    assert result.value == bellfit.evaluate(read(table(1)), lambda states: policy.act(states)).value


def test_a_log_too_small_for_a_sketch_is_still_known_as_a_whole():
    table = noise(0, 2, 20, steps=1).drop("episode")
    assert found(chosen_on(table, horizon=1), table, horizon=1) == "hidden"


def test_a_state_that_was_computed_anew_does_not_pass_for_fresh():
    old = noise(0, 0)
    assert found(chosen_on(old), old.with_columns(pl.col("x").round(3))) == "hidden"


@pytest.mark.parametrize("levels", [0, 1, 4, 300])
@pytest.mark.parametrize(("episodes", "steps"), [(60, 1), (EPISODES, 1), (EPISODES, 3)])
def test_fresh_logs_with_the_same_numbers_are_scored_whole(levels, episodes, steps):
    policy = chosen_on(noise(0, levels, episodes, steps))
    assert [found(policy, noise(seed, levels, episodes, steps)) for seed in range(1, 9)] == [0] * 8


def test_fresh_episodes_from_the_same_few_starts_are_scored_whole():
    def table(seed):
        return noise(seed, 4).with_columns(x=pl.col("episode") % 4)

    assert found(chosen_on(table(0)), table(1)) == 0


def test_counts_are_told_apart_as_the_episodes_that_they_stand_for():
    def table(seed):
        cells = noise(0, 3, steps=1).select("x", "action", "reward").unique(maintain_order=True)
        return cells.with_columns(n=np.random.default_rng(seed).multinomial(10**7, [1 / len(cells)] * len(cells)))

    policy = chosen_on(table(0), horizon=1, count="n")
    assert [found(policy, table(seed), horizon=1, count="n") != 0 for seed in range(3)] == [True, False, False]


def test_a_long_record_that_has_grown_is_scored_on_its_new_rows():
    record = noise(0, 4, episodes=1, steps=3000)
    policy = chosen_on(record.head(1000))
    log = read(record)
    (old,) = LearnedTarget(policy).training_episodes(Dataset.of(log)).episodes
    assert old[log.episode[:1000]].all()
    assert not old[log.episode[1100:]].any()
    assert found(policy, noise(1, 4, episodes=1, steps=1000)) == 0


@pytest.mark.parametrize(("new", "cause"), [(0, "Every episode"), (50, "cannot be told")])
def test_a_renumbered_log_is_unsupported_with_its_cause(new, cause, tmp_path):
    table = noise(0, 4)
    bellfit.fqi(read(table), bellfit.Forest(trees=3), gamma=0.9).policy.save(tmp_path / "p")
    result = bellfit.evaluate(read(mixed(table, noise(1, 4, new))), bellfit.load_policy(tmp_path / "p").act)
    assert result.verdict == "unsupported"
    assert cause in result.reasons[0]


def test_one_persons_action_and_outcome_leave_the_fingerprints_alone(tmp_path):
    def arrays(table):
        chosen_on(table).save(tmp_path / "p")
        return read_archive(tmp_path / "p", "policy")[1]

    table = noise(0, 4, 1000, steps=1)
    own = arrays(table)
    other = arrays(table.with_columns(pl.col("reward", "action").shuffle(0)))
    for name, array in own.items():
        is_of_courses = name.endswith("labelled.sums")
        assert len(array) <= 1000 / 16 if is_of_courses else np.array_equal(array, other[name])


def test_the_sketch_hardly_helps_to_guess_a_record():
    """Whoever knows every label can try each action and outcome, and take the one that best fits the sums."""
    from bellfit.policies.marks import Marked
    from bellfit.policies.recognition import _labelled_keys
    from bellfit.policies.sketches import sign_sums

    table = noise(0, 1, 1000, steps=1)
    policy = chosen_on(table)
    sums = policy.provenance.chosen_on.labelled.sums
    fits = []
    for action, reward in [("a", 0), ("a", 1), ("b", 0), ("b", 1)]:
        guess = read(table.with_columns(action=pl.lit(action), reward=reward))
        keys = _labelled_keys(Marked.of(Dataset.of(guess), policy.schema, 1).marks)
        fits.append([sign_sums(key, np.ones(1), len(sums)) @ sums for key in keys[:, None]])
    truth = 2 * (table["action"] == "b").to_numpy() + table["reward"].to_numpy()
    assert np.mean(np.argmax(fits, axis=0) == truth) < 0.35
