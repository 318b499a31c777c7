"""Checking the arrays of a model. A valid matrix is read once and kept as it is; only a flawed one is copied."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError, LimitError
from bellfit.base.kernels import in_threads
from bellfit.mdp.rows import jobs, stored
from bellfit.mdp.stage import Census, Matrix, Outcomes, Stage, scaled_rows
from bellfit.mdp.sweeps import scan

# Probabilities typed with six decimals, or kept in 32 bits, miss 1 by less than this. Such rows are rescaled.
SUM_TOLERANCE = 1e-5
# What rounding leaves of 1 - p - q, or adds to a sum.
ROUNDING = 1e-13
MAX_ENTRIES = 2**31 - 1
# Sums of larger rewards could overflow.
MAX_REWARD = 1e150

Namer = Callable[[int], str]
"""From the row of a pair to words such as `state "worn", action "keep"`."""


def numbers(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from error


def whole_number(value: Any, name: str) -> int:
    """Also take 5.0 for 5, which is how an array file may hold it."""
    return check_count(name, int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else value)


def as_matrices(transitions: Any) -> list[Matrix]:
    """Return the transitions as one (S * A, S) matrix, or one for each step."""
    if isinstance(transitions, list | tuple) and any(map(sparse.issparse, transitions)):
        return [as_matrices(each)[0] for each in transitions]
    if not sparse.issparse(transitions):
        transitions = numbers(transitions, "transitions")
        if transitions.ndim == 4 and len(transitions):
            return [as_matrices(each)[0] for each in transitions]
    shape = transitions.shape
    if 0 in shape or not (shape[0] == shape[2] if len(shape) == 3 else len(shape) == 2 and shape[0] % shape[1] == 0):
        raise InputError(
            f"transitions has shape {shape}. Give (states, actions, states) or (states * actions, states). "
            "For (actions, states, states), use bellfit.from_mdptoolbox."
        )
    if max(transitions.size, shape[0]) > MAX_ENTRIES:
        raise LimitError(f"transitions stores over {MAX_ENTRIES:,} probabilities. Use a smaller or a sparse model.")
    if isinstance(transitions, np.ndarray):
        return [np.ascontiguousarray(transitions).reshape(-1, shape[-1])]
    matrix = sparse.csr_array(transitions.reshape(-1, shape[-1]) if len(shape) == 3 else transitions, dtype=float)
    unsigned = matrix.indices.view(f"u{matrix.indices.itemsize}")
    if unsigned.max(initial=0) >= shape[-1] or (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise InputError("The sparse transitions point outside their own shape. Build the matrix again.")
    return [matrix]


def take_census(matrix: Matrix, allowed: Bools) -> tuple[Census, bool]:
    """Also return whether every entry is 0 or more, and no row's sum is far above 1."""
    indptr, data = stored(matrix)
    flat = allowed.reshape(-1)
    parts = in_threads(lambda job: scan(indptr, data, flat, *job), jobs(len(flat), len(data)))
    misses, bad, widths, nonzeros, squares = zip(*parts, strict=True)
    return Census(max(misses), max(widths), sum(nonzeros), max(squares)), not any(bad)


def checked_stage(matrix: Matrix, rewards: Floats | Outcomes, allowed: Bools, terminal: Bools, name: Namer) -> Stage:
    """Check one step's arrays. `rewards` is (S, A), (S, A, S), or the outcomes that go with the matrix's entries."""
    if isinstance(rewards, np.ndarray) and rewards.ndim == 2 and not rewards.min() > -np.inf:
        allowed = allowed & (rewards != -np.inf)
    ended = np.count_nonzero(terminal)
    live = allowed & ~terminal[:, None] if ended else allowed
    allowed = allowed | terminal[:, None] if ended else allowed
    complete = np.count_nonzero(live) == live.size
    if not complete and not (has_action := allowed.any(axis=1)).all():
        row = int(has_action.argmin()) * allowed.shape[1]
        raise InputError(f"{name(row)}: neither this nor any other action is available. Allow one, or end there.")

    census, clean = take_census(matrix, allowed)
    if ended or not clean or census.sum_error > ROUNDING:
        matrix = _normalised(matrix if clean else _cleaned(matrix, live, name), live, terminal, name)
        census, _ = take_census(matrix, allowed)

    outcomes = None
    if isinstance(rewards, Outcomes) or rewards.ndim == 3:
        rewards, outcomes = _mean_rewards(matrix, rewards, live, terminal)
    elif not complete:
        rewards = np.where(live, rewards, 0.0)
    if not -MAX_REWARD <= rewards.min() <= rewards.max() <= MAX_REWARD:
        row = int((np.abs(rewards) <= MAX_REWARD).argmin())
        raise InputError(f"{name(row)}: the reward is {rewards.flat[row]}. Give a finite one, within {MAX_REWARD}.")
    return Stage(matrix, np.ascontiguousarray(rewards), allowed, census, outcomes)


def _cleaned(matrix: Matrix, live: Bools, name: Namer) -> Matrix:
    """Refuse a live entry that is no probability. Clear the dead rows, and negative entries that are only rounding."""
    indptr, data = stored(matrix)
    data = np.where(np.repeat(live.reshape(-1), np.diff(indptr)), data, 0.0)
    if not (valid := (data >= -ROUNDING) & (data < np.inf)).all():
        entry = int(valid.argmin())
        row = int(np.searchsorted(indptr, entry, side="right")) - 1
        kind = "negative" if data[entry] < 0 else "not a finite number"
        raise InputError(f"{name(row)}: the probability {data[entry]} is {kind}. Give one from 0 to 1.")
    np.maximum(data, 0.0, out=data)
    if isinstance(matrix, np.ndarray):
        return data.reshape(matrix.shape)
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _normalised(matrix: Matrix, live: Bools, terminal: Bools, name: Namer) -> Matrix:
    """Refuse a live row that is far from summing to one. Rescale the others, and let the terminal states absorb."""
    sums = np.where(live.reshape(-1), matrix.sum(axis=1), 1.0)
    misses = np.abs(sums - 1)
    if misses.max() > SUM_TOLERANCE:
        row = int((misses > SUM_TOLERANCE).argmax())
        mend = "Correct them." if sums[row] else "Give them, or mark the action unavailable or the state terminal."
        raise InputError(f"{name(row)}: the probabilities sum to {sums[row]:.10g}, not to 1. {mend}")
    matrix = scaled_rows(matrix, live.reshape(-1) / (sums if misses.max() > ROUNDING else 1.0))
    ended = np.flatnonzero(np.repeat(terminal, live.shape[1]))
    if isinstance(matrix, np.ndarray):
        matrix[ended, ended // live.shape[1]] = 1.0
    elif len(ended):
        places = ended.astype(np.int32), (ended // live.shape[1]).astype(np.int32)
        matrix = matrix + sparse.csr_array((np.ones(len(ended)), places), shape=matrix.shape)
    return matrix


def _mean_rewards(
    matrix: Matrix, rewards: Floats | Outcomes, live: Bools, terminal: Bools
) -> tuple[Floats, Outcomes | None]:
    """Return the (S, A) means, and the outcomes if some pair's reward is random."""
    if isinstance(rewards, Outcomes):
        pairs = np.repeat(np.arange(live.size), np.diff(rewards.first))
        next_states, probabilities, paid = rewards.next_states, rewards.probabilities, rewards.rewards
    else:
        entries = sparse.coo_array(matrix)
        pairs, next_states, probabilities = entries.row, entries.col, entries.data
        paid = rewards.reshape(matrix.shape)[pairs, next_states]
    kept = live.reshape(-1)[pairs] & (probabilities > 0)
    ended = np.flatnonzero(np.repeat(terminal, live.shape[1]))
    loops = ended, ended // live.shape[1], np.ones(len(ended)), np.zeros(len(ended))
    columns = [
        np.append(part[kept], loop) for part, loop in zip((pairs, next_states, probabilities, paid), loops, strict=True)
    ]
    order = np.argsort(columns[0], kind="stable")
    pairs, next_states, probabilities, paid = (column[order] for column in columns)
    probabilities /= np.bincount(pairs, probabilities, live.size)[pairs]
    first = np.searchsorted(pairs, np.arange(live.size + 1))
    if (paid == paid[first[pairs]]).all():
        means: Any = np.zeros(live.size)
        means[pairs] = paid
        return means.reshape(live.shape), None
    means = np.bincount(pairs, probabilities * paid, live.size)
    return means.reshape(live.shape), Outcomes(first, next_states, probabilities, paid)
