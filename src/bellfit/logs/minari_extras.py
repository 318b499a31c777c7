"""What a log holds beyond Minari's episodes, kept in a dataset's metadata and infos so that it gives the same answer.

A Minari step needs a next observation. So the last row of a truncated record is only an observation there, and a record
of that one row is no episode at all. The first tells how records stop, and the second is still a start.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bellfit.base.arrays import Floats, Ints
from bellfit.logs.arrays import array_columns
from bellfit.logs.labels import EMPTY
from bellfit.logs.log import ENDED, Log
from bellfit.logs.origin import Origin
from bellfit.logs.records import in_blocks, is_few_long_records
from bellfit.logs.schema import Schema
from bellfit.logs.time_limit import find_time_limit

_BY_STEP = ("propensity", "weight", "outcomes", "elapsed", "count", "position")


def extras_of(log: Log) -> dict[str, Any]:
    """Return the metadata. Its lists have an entry for each written episode, and then for each that has no step."""
    has_steps = np.isin(np.arange(log.episodes), log.episode)
    order = np.argsort(~has_steps, kind="stable")
    cut_off_action = np.full(log.episodes, EMPTY)
    cut_off_action[log.point_episode[log.cut_off]] = log.taken[log.cut_off]
    lone_states = pl.DataFrame(log.states[log.starts[~has_steps]], orient="row").fill_nan(None)
    return {
        "schema": replace(log.schema, adjusting=0).to_plain(),
        "adjusting": log.schema.adjusting,
        "optional_adjusting": log.optional_adjusting,
        "outcome_names": log.outcome_names,
        "reward": log.origin.reward,
        "horizon": log.horizon,
        "places": order.tolist(),
        "groups": log.group[order].tolist(),
        "fingerprints": log.fingerprints[order].tolist(),
        "labels": None if log.labels is None else log.labels[order].tolist(),
        "cut_off_actions": cut_off_action[order].tolist(),
        "lone_states": lone_states.rows(),
    }


def infos_of(log: Log, rows: Ints, points: Ints) -> dict[str, Floats] | None:
    """Return an episode's infos. As in Minari, each has an entry an observation, and a step's follows the step."""
    infos = {}
    for name in _BY_STEP:
        if (values := getattr(log, name)) is not None:
            infos[name] = np.insert(values[rows], 0, np.nan, axis=0)
    if log.amount is not None:
        infos["amount"] = log.amount[points]
    if log.schema.adjusting:
        infos["adjusting"] = log.states[points, -log.schema.adjusting :]
    return infos or None


def restored(episodes: list[dict[str, Any]], own: Mapping[str, Any]) -> Log:
    """Rebuild the log. The observations are encoded states already, so only their meaning needs putting back."""
    schema = replace(Schema.from_plain(own["schema"]), adjusting=int(own.get("adjusting", 0)))
    entries = len(own["groups"])
    lone_states = np.array(own.get("lone_states", []), float).reshape(-1, 1, len(schema.columns))
    written = entries - len(lone_states)
    states_of = {episode["id"]: _states(episode) for episode in episodes}
    if len(states_of) == written:  # A selection of the episodes cannot have chosen those without a step.
        states_of |= dict(enumerate(lone_states, written))
    kept = sorted(states_of, key=own.get("places", range(entries)).__getitem__)
    episodes = sorted(episodes, key=lambda episode: episode["id"])

    states = np.concatenate([states_of[entry] for entry in kept])
    sizes = np.array([len(states_of[entry]) for entry in kept])
    lasts = np.cumsum(sizes) - 1
    ended = {episode["id"] for episode in episodes if episode["terminations"][-1]}
    is_ended = np.array([entry in ended for entry in kept])
    point = np.delete(np.arange(len(states)), lasts[~is_ended])
    taken = np.full(len(states), EMPTY)
    taken[lasts] = np.array(own.get("cut_off_actions", [EMPTY] * entries), np.int64)[kept]
    numbers, codes = np.unique(np.concatenate([episode["actions"] for episode in episodes]), return_inverse=True)
    taken[point] = np.array([own["actions"].index(number) for number in numbers])[codes]
    infos = episodes[0]["infos"] or {}
    by_step: dict[str, Any] = {"propensity": None} | {
        name: np.concatenate([episode["infos"][name][1:] for episode in episodes]) for name in _BY_STEP if name in infos
    }
    log = Log(
        schema=schema,
        horizon=None if own["horizon"] is None else int(own["horizon"]),
        has_starts="position" not in infos,
        labelled=True,
        notes=(),
        states=states,
        allowed=None,
        taken=taken,
        point_episode=np.repeat(np.arange(len(kept)), sizes),
        extras=pl.DataFrame(),
        point=point,
        next_point=np.where(np.isin(point, lasts), ENDED, point + 1),
        reward=np.concatenate([episode["rewards"] for episode in episodes]).astype(float),
        starts=lasts + 1 - sizes,
        group=np.unique(np.array(own["groups"])[kept], return_inverse=True)[1],
        fingerprints=np.array(own["fingerprints"], np.uint64)[kept],
        labels=np.array(own["labels"], np.uint64)[kept] if own.get("labels") else None,
        cut_off=lasts[~is_ended & (taken[lasts] != EMPTY)],
        origin=Origin(reward=str(own.get("reward", "reward"))),
        amount=_amounts(episodes, kept, sizes) if "amount" in infos else None,
        outcome_names=tuple(own.get("outcome_names", ())),
        optional_adjusting=tuple(own.get("optional_adjusting", ())),
        **by_step,
    )
    _check(log, own)
    if limit := find_time_limit(log):
        return replace(log, time_limit=limit)
    return in_blocks(log) if log.has_starts and is_few_long_records(log) else log


def _amounts(episodes: list[dict[str, Any]], kept: list[int], sizes: Ints) -> Floats:
    amounts = {episode["id"]: episode["infos"]["amount"] for episode in episodes}
    return np.concatenate([amounts.get(entry, [np.nan])[:size] for entry, size in zip(kept, sizes, strict=True)])


def _states(episode: Mapping[str, Any]) -> Floats:
    """Return the episode's points. The observation after a termination is none."""
    states = np.asarray(episode["observations"], float)
    if len(states) != len(episode["rewards"]) + 1 or episode["terminations"][:-1].any():
        raise ValueError("an episode's observations or endings do not match its steps")
    if "adjusting" in (episode["infos"] or {}):
        states = np.column_stack([states, episode["infos"]["adjusting"]])
    return states[:-1] if episode["terminations"][-1] else states


def _check(log: Log, own: Mapping[str, Any]) -> None:
    schema = log.schema
    if len(schema.columns) != log.states.shape[1] or len(schema.actions) != len(own["actions"]):
        raise ValueError("the saved names do not match the data")
    if log.taken.min() < EMPTY or log.taken.max() >= len(schema.actions):
        raise ValueError("an action has no name")
    if not np.isfinite(log.reward).all() or np.isinf(log.states).any():
        raise ValueError("a reward or an observation is not finite")
    for column, cells in zip(schema.columns, log.states.T, strict=True):
        if column.categories is not None and ((cells < 0) | (cells >= len(column.categories))).any():
            raise ValueError(f"a category of {column.name} has no name")


def as_table(log: Log, own: Mapping[str, Any]) -> pl.DataFrame:
    """Return a restored log with one row a point, and named as any other dataset is, to be read with other options."""
    reward = np.full(len(log.states), np.nan)
    reward[log.point] = log.reward
    reward[log.cut_off] = 0.0  # No fit sees it, but it marks the row as whole.
    number = pl.Series([*own["actions"], None]).gather(log.taken)
    terminated = np.isin(np.arange(len(log.states)), log.point[log.terminated])
    places = {"episode": log.point_episode, "step": np.arange(len(log.states)) - log.starts[log.point_episode]}
    outcomes = {"action": number, "reward": pl.Series(reward, nan_to_null=True), "terminated": terminated}
    return pl.DataFrame(places | array_columns(log.observed.states) | outcomes)
