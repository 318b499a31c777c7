"""Policies from other libraries, which act on arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from bellfit.base.errors import InputError
from bellfit.base.kernels import blocks

_BLOCK = 65_536  # rows


def array_policy(
    function: Callable[[Any], Any],
    *,
    batched: bool = True,
    columns: Sequence[str] | None = None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike = np.float32,
) -> Callable[[pl.DataFrame], NDArray[Any]]:
    """Wrap a function of arrays, such as a model's `predict`, as a policy that `evaluate` and `fqe` take.

    `function` takes observations (rows, columns), or with `batched=False` one observation. It returns the actions, or
    probabilities in the order of `log.actions`. Of a tuple, as Stable-Baselines3 returns, the first part counts.
    An observation holds `columns` in that order, reshaped to `shape`. By default those are the log's `obs` columns,
    or if it has none, all its state columns.
    """
    if not callable(function):
        raise InputError(f"{function!r:.80} is not a function. Give one, such as the model's predict method.")

    def answer(observations: NDArray[Any]) -> NDArray[Any]:
        given = function(observations)
        return np.asarray(given[0] if isinstance(given, tuple) else given)

    def policy(states: pl.DataFrame) -> NDArray[Any]:
        observations = _observations(states, columns, shape, dtype)
        if batched:
            answers = np.concatenate(
                [np.atleast_1d(answer(observations[rows])) for rows in blocks(len(states), _BLOCK)]
            )
        else:
            answers = np.array([answer(observation) for observation in observations])
        return answers[:, 0] if answers.shape[1:] == (1,) else answers

    return policy


def _observations(
    states: pl.DataFrame, columns: Sequence[str] | None, shape: Sequence[int] | None, dtype: DTypeLike
) -> NDArray[Any]:
    known = [name for name in states.columns if not name.startswith("allowed_")]
    names = list(columns or states.select(pl.selectors.matches(r"^obs(_.+)?$")).columns or known)
    if not set(names) <= set(known):
        raise InputError(f"columns is {columns!r}. Name some of the state columns {known}.")
    if text := [name for name in names if not (states[name].dtype.is_numeric() or states[name].dtype == pl.Boolean)]:
        raise InputError(f"The columns {text} do not hold numbers. Give `evaluate` a function of the frame itself.")
    values = states.select(names).to_numpy()
    if shape is None and names == ["obs"]:  # A Discrete observation is one whole number.
        return values[:, 0] if values.dtype.kind == "i" else values[:, 0].astype(dtype)
    if shape is not None and np.prod(shape) != len(names):
        raise InputError(f"shape is {shape!r}, but an observation has {len(names)} numbers. Correct it.")
    return values.astype(dtype, order="C").reshape(len(values), *([-1] if shape is None else shape))
