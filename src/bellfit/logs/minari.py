"""Reading and writing Minari datasets. Nothing is downloaded, and no environment that a dataset names is made."""

import json
import math
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bellfit.base.errors import BellfitError, InputError
from bellfit.base.extras import require
from bellfit.base.files import PathLike
from bellfit.logs.arrays import array_columns, array_table, discrete_columns, is_one_amount, read_observed
from bellfit.logs.large import LargeLog
from bellfit.logs.log import Log
from bellfit.logs.minari_extras import as_table, extras_of, infos_of, restored
from bellfit.logs.roles import Names
from bellfit.tables.frames import check_width

_METADATA = "metadata.json"
_OWN = "bellfit"  # the key of the metadata that Minari has no place for
_MOST_ACTIONS = 100_000


def read_minari(
    source: Any, *, state: Names = None, ignore: Names = None, categorical: Names = None, horizon: int | None = None
) -> Log:
    """Read a Minari dataset: its folder, the id of one on this machine, or a loaded `MinariDataset`.

    The state columns are named as by `collect`, and a Discrete observation is a category. The keywords are as in
    `read_log`. Without any, a dataset from `write_minari` comes back under its own names and labels.
    """
    require("minari", "minari.dataset._storages.hdf5_storage")  # It imports all that the extra brings.
    try:
        storage, indices = _opened(source)
        episodes = _episodes(storage, indices)
        own = storage.metadata.get(_OWN)
        if own is None:
            table = _table(episodes)
        else:
            log = restored(episodes, own)
            if not (state or ignore or categorical) and horizon is None:
                return log
            table = as_table(log, own)
    except BellfitError:
        raise
    except ImportError as error:
        raise InputError(f"Minari cannot read {source}: {error}") from error
    except Exception as error:  # Minari and h5py raise errors of every kind, assertions included.
        raise InputError(f"{source} is damaged, or is not a Minari dataset ({error!r:.200}). Copy it again.") from error
    return read_observed(
        table,
        os.fspath(source) if isinstance(source, str | os.PathLike) else "the dataset",
        state=state or None,
        ignore=ignore,
        categorical=list(discrete_columns(storage.observation_space)) if categorical is None else categorical,
        horizon=horizon,
        is_checked=own is not None,
        continuous=is_one_amount(storage.action_space),
    )


def _opened(source: Any) -> tuple[Any, list[int]]:
    """Return the storage, and the numbers of the episodes to read."""
    from minari import MinariDataset
    from minari.dataset.minari_storage import MinariStorage
    from minari.storage.datasets_root_dir import get_dataset_path

    if isinstance(source, MinariDataset):
        return source.storage, [int(index) for index in source.episode_indices]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} is not a Minari dataset. Give its folder or its id.")
    root = Path(source) if Path(source).exists() else get_dataset_path(os.fspath(source))
    folder = root if (root / _METADATA).is_file() else root / "data"
    if not (folder / _METADATA).is_file():
        raise InputError(
            f"There is no Minari dataset {source}: {folder / _METADATA} is missing. Give its folder, or fetch it "
            "first with `minari download`."
        )
    metadata = MinariStorage.read_raw_metadata(folder)
    for space in ("observation_space", "action_space"):
        if space not in metadata:  # Minari would then make the environment, and so import whatever the file names.
            raise InputError(
                f"{folder / _METADATA} has no {space}, and finding it would run code that the dataset names. If you "
                "trust the dataset, load it with minari.load_dataset and pass the result."
            )
        check_width(_width(json.loads(metadata[space])), f"The {space} of {source}")
    storage = MinariStorage.read(folder)
    if storage.total_episodes > 10**8:
        raise ValueError(f"it claims {storage.total_episodes:,} episodes")
    return storage, list(range(storage.total_episodes))


def _width(space: Mapping[str, Any]) -> int:
    """Count the numbers in a serialised space, before anything of that size is allocated."""
    if parts := space.get("subspaces"):
        return sum(map(_width, parts.values() if isinstance(parts, dict) else parts))
    return math.prod(np.ravel(space["n"]).tolist() if space["type"] == "MultiBinary" else space.get("shape", ()))


def _episodes(storage: Any, indices: list[int]) -> list[dict[str, Any]]:
    from gymnasium.spaces import Discrete

    if not (isinstance(storage.action_space, Discrete) or is_one_amount(storage.action_space)):
        raise InputError(
            f"The dataset's actions are {storage.action_space}, and bellfit needs Discrete ones or a Box of one number."
        )
    episodes = [episode for episode in storage.get_episodes(indices) if len(episode["rewards"])]
    if not episodes:
        raise InputError("The dataset has no episodes. Collect some first.")
    return episodes


def _table(episodes: list[dict[str, Any]]) -> pl.DataFrame:
    seen = [array_columns(episode["observations"], "") for episode in episodes]
    lengths = np.array([len(episode["rewards"]) for episode in episodes])
    actions, rewards, terminated = (
        np.concatenate([episode[name] for episode in episodes]) for name in ("actions", "rewards", "terminations")
    )
    is_last = np.isin(np.arange(lengths.sum()), np.cumsum(lengths) - 1)
    if terminated[~is_last].any() or any(
        len(cells) != length + 1 for columns, length in zip(seen, lengths, strict=True) for cells in columns.values()
    ):
        raise ValueError("an episode's observations or endings do not match its steps")

    def stacked(rows: slice) -> Any:
        columns = {name[1:]: np.concatenate([columns[name][rows] for columns in seen]) for name in seen[0]}
        return columns.get("", columns)

    table = array_table(stacked(slice(-1)), actions, rewards, terminated, is_last, stacked(slice(1, None)))
    return table.with_columns(episode=np.repeat([episode["id"] for episode in episodes], lengths))


def write_minari(log: Log | LargeLog, folder: PathLike, *, dataset_id: str = "bellfit/log-v0") -> None:
    """Write a log as a Minari dataset in a new folder, which `minari.MinariDataset(folder / "data")` opens.

    An observation is a vector of the state columns, with categories as codes and NaN for empty cells. Actions that
    are whole numbers keep them, and others are numbered in the order of `log.actions`. A log does not keep the
    observation after a termination, so the last one is repeated.
    """
    require("minari", "minari.dataset._storages.hdf5_storage")
    import minari
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.dataset.minari_storage import MinariStorage

    folder = Path(folder)
    log = log.whole if isinstance(log, LargeLog) else log
    _check_writable(log, folder)
    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError) as error:
        raise InputError(f'dataset_id is {dataset_id!r}. Give one like "shop/orders-v0".') from error
    labels: list[Any] = list(log.actions)
    are_numbers = all(type(label) is int for label in labels) and max(labels) - min(labels) < _MOST_ACTIONS
    numbers = np.array(labels if are_numbers else range(len(labels)))
    least = min(0, int(numbers.min())) if numbers.max() < _MOST_ACTIONS else int(numbers.min())
    episodes = np.split(np.arange(log.transitions), np.flatnonzero(np.diff(log.episode)) + 1)

    observations = log.observed.states

    def buffer(rows: Any) -> Any:
        last, ended = rows[-1], log.terminated[rows]
        points = np.append(log.point[rows], log.point[last] if ended[-1] else log.next_point[last])
        outcomes: dict[str, Any] = {"rewards": log.reward[rows], "terminations": ended}
        outcomes |= {"observations": observations[points], "truncations": (rows == last) & ~ended}
        return EpisodeBuffer(actions=numbers[log.action[rows]], infos=infos_of(log, rows, points), **outcomes)

    own = extras_of(log) | {"actions": numbers.tolist()}
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder.parent) as scratch:
            (draft := Path(scratch, "dataset").absolute()).mkdir()
            storage = MinariStorage.new(
                draft / "data",
                spaces.Box(-np.inf, np.inf, observations.shape[1:], np.float64),
                spaces.Discrete(int(numbers.max()) - least + 1, start=least),
            )
            storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__, _OWN: own})
            storage.update_episodes(map(buffer, episodes))
            draft.rename(folder)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error}. Free some space, or choose another place.") from error


def _check_writable(log: Log, folder: Path) -> None:
    if not isinstance(log, Log):
        raise InputError(f"A {type(log).__name__} is not a log. Read it with read_log first.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists. Give a new or empty folder.")
    if log.allowed is not None:
        raise InputError("A Minari dataset cannot rule actions out. Read the log with its allowed_ columns ignored.")
    goes_on = np.diff(log.episode) == 0
    if (not log.has_starts and log.position is None) or (log.next_point[:-1] != log.point[1:])[goes_on].any():
        raise InputError(
            "A Minari dataset holds whole episodes, but this log has transitions that do not lead to its next row. "
            "Give it an episode column, and start a new episode after each break."
        )
