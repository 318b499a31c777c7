"""From a known family of models to function classes: why the slides' first attempt at a lower bound fails.

F holds each model's q*. One round of every model's Bellman update gives a class G of at most |F|^2 functions that holds
the backups of F, whichever model is true. So `minimax(log, F, G)` needs a number of rows of the order of ln |F|.
"""

from collections.abc import Sequence

import numpy as np

from bellfit.approx.finite import Finite
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError, LimitError
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures import inputs
from bellfit.mdp.solver import solve

MAX_VALUES = 20_000_000
_SAME = 1e-9  # Functions this close, as a share of the largest value, are one function.


def optimal_values(models: Sequence[FiniteMDP]) -> Finite:
    """Return the class of the models' q*, in their order."""
    kinds = {(tuple(each.states), tuple(each.actions), each.gamma, each.horizon) for each in models}
    if len(kinds) != 1:
        raise InputError("Give at least one model, and give all the same states, actions, discount and horizon.")
    if not all(stage.allowed.all() for model in models for stage in model.stages):
        raise InputError("Every action must be available in every state. Give unavailable ones a low reward instead.")
    tables = [solve(model, tol=1e-10).q for model in models]
    return Finite(np.array(tables), states=models[0].states, actions=models[0].actions)


def backups(model: FiniteMDP, tables: Floats) -> Floats:
    """Apply a model's Bellman update to each of the tables (members, [steps,] states, actions)."""
    stepped = inputs.candidate_tables(model, tables)
    updated = [inputs.backups(model, stepped, step) for step in range(stepped.shape[1])]
    return np.stack(updated, axis=1).reshape(tables.shape)


def closure(models: Sequence[FiniteMDP], rounds: int | None = 1) -> Finite:
    """Return the models' q*, and all that `rounds` Bellman updates by any of the models make of them.

    One round is all that `minimax` needs. With None it goes on until the class is closed, as FQI needs. That takes at
    most H rounds where episodes last H steps, and in general never ends under discounting.
    """
    if rounds is not None:
        check_count("rounds", rounds, minimum=0)
    optimal = optimal_values(models)
    unit = _SAME * (np.abs(optimal.tables).max() or 1)
    found: dict[bytes, Floats] = {}

    def add(tables: Floats) -> Floats:
        before = len(found)
        for table in tables:
            found.setdefault((np.round(table / unit) + 0.0).tobytes(), table)
        return np.array(list(found.values())[before:])

    fresh = add(optimal.tables)
    done = 0
    while len(fresh) and done != rounds:
        if (len(found) + len(fresh) * len(models)) * max(fresh[0].size, 100) > MAX_VALUES:
            raise LimitError(
                f"After {done} rounds the class has {len(found):,} functions and still grows. Give fewer rounds."
            )
        fresh = add(np.concatenate([backups(model, fresh) for model in models]))
        done = done + 1
    return Finite(np.array(list(found.values())), states=optimal.states, actions=optimal.actions)
