"""A model from wherever it is kept, and from other libraries' layouts."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.errors import InputError, LimitError
from bellfit.base.files import refuse_url
from bellfit.mdp.checks import numbers
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.tabular import MAX_PAIRS, from_gymnasium, from_table, index_of

MAX_ARCHIVE_BYTES = 2**34
# What other programs call the arrays of an .npz: ICU-Sepsis and QuantEcon.
_SYNONYMS = {
    "tx_mat": "transitions",
    "r_mat": "rewards",
    "d_0": "start",
    "Q": "transitions",
    "R": "rewards",
    "beta": "gamma",
}


def read_model(
    source: Any, gamma: float | None = None, *, horizon: int | None = None, start: Any = None, sheet: Any = None
) -> FiniteMDP:
    """Read a table of transitions (a file or a frame), an .npz, or a Gymnasium environment or its id.

    `start` is the label of the state to start from.
    """
    is_name = isinstance(source, str | os.PathLike)
    if is_name:
        refuse_url(source)
    if is_name and Path(source).suffix.lower() == ".npz":
        return _from_archive(Path(source), gamma, horizon, start)
    if hasattr(source, "unwrapped") or (
        isinstance(source, str)
        and not (Path(source).suffix or os.path.lexists(source) or source == "-" or "*" in source)
    ):
        return from_gymnasium(source, gamma, horizon=horizon, start=start)
    return from_table(source, gamma, horizon=horizon, start=start, sheet=sheet)


def _from_archive(path: Path, gamma: float | None, horizon: int | None, start: Any) -> FiniteMDP:
    arrays = _load(path)
    try:
        if gamma is None and horizon is None:
            gamma = arrays.get("gamma")
        if horizon is None and "horizon" in arrays:
            horizon = arrays["horizon"].item()
        if {"data", "indices", "indptr", "shape"} <= arrays.keys():
            layout = sparse.csc_array if arrays.get("format") == b"csc" else sparse.csr_array
            matrix = layout((arrays["data"], arrays["indices"], arrays["indptr"]), shape=tuple(arrays["shape"]))
            matrix.check_format()
            arrays["transitions"] = matrix
        if "P" in arrays and "transitions" not in arrays:
            arrays["transitions"], arrays["rewards"] = _either_layout(arrays["P"], arrays["rewards"])
        transitions, rewards = arrays["transitions"], arrays["rewards"]
        if "s_indices" in arrays:
            transitions, rewards = _from_pairs(transitions, rewards, arrays["s_indices"], arrays["a_indices"])
        settings = {name: arrays.get(name) for name in ("start", "allowed", "terminal", "states", "actions")}
        if start is not None:
            labels = arrays["states"].tolist() if "states" in arrays else range(transitions.shape[-1])
            settings["start"] = index_of(start, labels, "the model")
        return FiniteMDP(transitions, rewards, gamma, horizon=horizon, **settings)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path} has no array {error}, only {sorted(arrays)}. Save one under that name.") from error
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"{path} holds an array of the wrong shape or type: {error}. Save it again.") from error


def _load(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_ARCHIVE_BYTES:
            with np.load(path, allow_pickle=False) as arrays:
                return {_SYNONYMS.get(name, name): np.asarray(array) for name, array in arrays.items()}
    except (OSError, ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. Give a file of plain arrays from numpy.savez.") from error
    raise LimitError(f"{path} unpacks to over {MAX_ARCHIVE_BYTES // 2**30} GiB. Save the transitions as sparse.")


def _either_layout(transitions: Any, rewards: Any) -> tuple[Any, Any]:
    """The name P is used both for (S, A, S) and for pymdptoolbox's (A, S, S)."""
    if transitions.ndim == 3 and len(set(transitions.shape)) == 1:
        raise InputError('P may be ordered by state or by action. Save it as "transitions", (states, actions, states).')
    if transitions.ndim == 3 and transitions.shape[1] == transitions.shape[2]:
        return _states_first(transitions, rewards)
    return transitions, rewards


def from_quantecon(model: Any, *, horizon: int | None = None) -> FiniteMDP:
    """Convert a `DiscreteDP`, or anything with its `R`, `Q`, `beta`, and for the pair form `s_indices`, `a_indices`."""
    transitions, rewards = model.Q, model.R
    if getattr(model, "s_indices", None) is not None:
        transitions, rewards = _from_pairs(transitions, rewards, model.s_indices, model.a_indices)
    return FiniteMDP(transitions, rewards, model.beta, horizon=horizon)


def _from_pairs(transitions: Any, rewards: Any, states: Any, actions: Any) -> tuple[Any, Any]:
    """Spread one row a listed pair over all pairs. The others are unavailable."""
    states, actions, matrix = np.asarray(states, np.int64), np.asarray(actions, np.int64), sparse.csr_array(transitions)
    shape = matrix.shape[1], int(actions.max()) + 1
    if shape[0] * shape[1] > MAX_PAIRS:
        raise LimitError(f"The model has over {MAX_PAIRS:,} pairs. Number each state's actions from 0.")
    pairs = states * shape[1] + actions
    in_range = min(states.min(), actions.min()) >= 0 and states.max() < shape[0]
    if not in_range or not len(np.unique(pairs)) == len(pairs) == matrix.shape[0] == len(rewards):
        raise InputError("s_indices and a_indices must name a different state and action for each row of Q and R.")
    paid = np.full(shape, -np.inf)
    paid[states, actions] = rewards
    placing = sparse.csr_array((np.ones(len(pairs)), (pairs, np.arange(len(pairs)))), (paid.size, len(pairs)))
    return placing @ matrix, paid


def from_mdptoolbox(
    transitions: Any, rewards: Any, gamma: float | None = None, *, horizon: int | None = None
) -> FiniteMDP:
    """Convert pymdptoolbox's layout: one (S, S) matrix an action, and rewards (S,), (S, A) or one (S, S) an action."""
    return FiniteMDP(*_states_first(transitions, rewards), gamma, horizon=horizon)


def _states_first(transitions: Any, rewards: Any) -> tuple[Any, Any]:
    matrices = [
        sparse.csr_array(each if sparse.issparse(each) else numbers(each, "transitions")) for each in transitions
    ]
    states, actions = matrices[0].shape[0] if matrices else 0, len(matrices)
    if not actions or any(matrix.shape != (states, states) for matrix in matrices):
        raise InputError("transitions must hold one square matrix for each action, all of one size.")
    rewards = rewards.toarray() if sparse.issparse(rewards) else rewards
    if len(rewards) == actions and all(np.shape(each) == (states, states) for each in rewards):
        paid = [matrix.multiply(each).sum(axis=1) for matrix, each in zip(matrices, rewards, strict=True)]
        rewards = np.stack(paid, axis=1)
    elif np.ndim(rewards) == 1:
        rewards = np.repeat(numbers(rewards, "rewards")[:, None], actions, axis=1)
    return sparse.vstack(matrices, format="csr")[
        np.arange(states * actions).reshape(actions, states).T.ravel()
    ], rewards
