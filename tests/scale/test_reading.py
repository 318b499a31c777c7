import gzip
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.base.cluster import Workers
from bellfit.instances.worlds.business import Offers, Pricing
from bellfit.logs import parts
from bellfit.logs.large import LargeLog
from bellfit.logs.log import Log
from bellfit.tables import chunks


def drawn(world, episodes=900):
    return world.table(world.following(world.habit, 0.5), episodes, np.random.default_rng(0))


def transitions(logs):
    """Each transition with its episode's fingerprint, in one order."""
    rows = []
    for log in logs:
        ahead = np.where(log.terminated[:, None], -1, log.states[log.next_point])
        allowed = np.ones((len(log.states), len(log.actions))) if log.allowed is None else log.allowed
        prints = log.fingerprints[log.episode] % 2**40 * log.labelled
        rows.append(np.column_stack([prints, log.states[log.point], allowed[log.point], log.action, log.reward, ahead]))
    rows = np.nan_to_num(np.vstack(rows), nan=-2)
    return rows[np.lexsort(rows.T)]


def assert_same(large, whole):
    assert isinstance(large, LargeLog)
    found = large.dataset(Workers())
    assert len(found.parts) > 5
    assert (large.summary.schema, large.episodes, large.transitions) == (
        whole.schema,
        whole.episodes,
        whole.transitions,
    )
    np.testing.assert_array_equal(transitions(found.map(lambda log: log)), transitions([whole]))
    np.testing.assert_array_equal(np.sort(found.fingerprints), np.sort(whole.fingerprints))
    assert replace(found.summary, notes=()) == replace(whole.summary, notes=())


@pytest.fixture
def both(monkeypatch):
    def read(source, table, **options):
        whole = bellfit.read_log(table, **options)
        with monkeypatch.context() as patch:
            patch.setattr(chunks, "PART_ROWS", 1000)
            assert_same(bellfit.read_log(source, **options), whole)

    return read


@pytest.mark.parametrize("fan", [64, 3])
def test_episodes_that_span_files_of_any_format_come_together(tmp_path, both, monkeypatch, fan):
    monkeypatch.setattr(parts, "_FAN", fan)
    table = drawn(Offers())
    first, second, third = table.sample(fraction=1, shuffle=True, seed=0).iter_slices(-(-len(table) // 3))
    first.write_parquet(tmp_path / "a.parquet")
    second.write_csv(tmp_path / "b.csv")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(third.write_csv().encode()))
    (tmp_path / "_SUCCESS").touch()
    both(tmp_path, table)
    both(str(tmp_path / "[a-c].*"), table)


def test_without_a_step_the_files_count_in_their_natural_order(tmp_path, both):
    table = drawn(Offers()).sort("step", "episode").drop("step")
    for number, rows in enumerate(table.iter_slices(700)):
        rows.write_parquet(tmp_path / f"part-{number}.parquet")
    both(tmp_path, table)


def test_labels_that_few_parts_hold_join_the_schema(both):
    row = pl.int_range(pl.len())
    table = drawn(Offers()).with_columns(
        action=pl.when(row == 77).then(pl.lit("call")).otherwise("action"),
        region=pl.when(row.is_in([5, 4000])).then("Z" + row.cast(pl.String)).otherwise("region"),
        allowed_call=row % 7 == 0,
    )
    both(table, table)


def test_a_clock_groups_and_next_columns_are_read_in_parts(both):
    table = drawn(Pricing())
    both(table, table, horizon=8)
    both(*[table.with_columns(shop=pl.col("episode") // 3)] * 2, horizon=8, group="shop")
    loose = table.select("seats", "action", "reward", "terminated", next_seats=pl.col("seats").shift(-1))
    both(loose, loose)
    both(*[table.select("seats", "action", "reward")] * 2, horizon=1)


def test_a_text_file_is_cut_between_rows_and_errors_name_the_line(tmp_path, both, monkeypatch):
    monkeypatch.setattr(chunks, "_BLOCK", 60_000)
    table = drawn(Offers()).with_columns(segment=pl.col("segment") + "\nplan")
    (path := tmp_path / "log.csv").write_text("An export\n" + table.write_csv())
    both(path, table)
    monkeypatch.setattr(chunks, "PART_ROWS", 1000)
    monkeypatch.setattr(chunks, "_TOP", 2000)
    lines = drawn(Offers()).write_csv().splitlines()
    for broken, complaint in ((lines[5000] + ",1", "the header has"), (lines[5000].replace("false", "?"), "neither")):
        path.write_text("\n".join([*lines[:5000], broken, *lines[5001:]]))
        with pytest.raises(bellfit.BellfitError, match=f"log.csv, line 5001.*{complaint}"):
            _ = bellfit.read_log(path).transitions


def test_a_small_folder_is_a_plain_log_with_its_partitions_as_columns(tmp_path):
    table = drawn(Offers(), 60)
    table.write_parquet(tmp_path / "log", partition_by="segment")
    for file in (tmp_path / "log").rglob("*.parquet"):
        pl.read_parquet(file).drop("segment").write_parquet(file)
    log = bellfit.read_log(tmp_path / "log")
    assert type(log) is Log
    assert log.schema.columns[-1].categories == ("business", "family", "student")
    np.testing.assert_array_equal(log.fingerprints, bellfit.read_log(table).fingerprints)


def test_faults_of_a_large_log_name_their_place(tmp_path, small_parts):
    table, row = drawn(Offers()), pl.int_range(pl.len())
    with pytest.raises(bellfit.BellfitError, match="holds no Parquet"):
        bellfit.read_log(tmp_path)
    table.with_columns(reward=pl.when(row != 4321).then("reward")).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(bellfit.BellfitError, match=r"a\.parquet, row 4322 \(episode"):
        bellfit.learn(tmp_path)
    table.drop("age").write_parquet(tmp_path / "b.parquet")
    with pytest.raises(bellfit.BellfitError, match='has the column "age"'):
        bellfit.learn(tmp_path)
    split = table.with_columns(shop=pl.col("episode") + 1000 * (pl.col("step") > 20))
    with pytest.raises(bellfit.BellfitError, match="lies in one group"):
        bellfit.learn(bellfit.read_log(split, group="shop"))


def test_the_plain_algorithms_read_a_large_log_whole(monkeypatch):
    table = drawn(Pricing())
    expected = bellfit.fqi(bellfit.read_log(table, horizon=8), bellfit.Linear()).start_value
    monkeypatch.setattr(chunks, "PART_ROWS", 1000)
    for counted_first in (False, True):
        log = bellfit.read_log(table, horizon=8)
        assert not counted_first or log.episodes == 900
        assert bellfit.fqi(log, bellfit.Linear()).start_value == expected
