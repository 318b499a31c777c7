"""The transitions of a Gymnasium environment that keeps a table `P`, as its wrappers leave them."""

import copy
import math
from collections.abc import Hashable
from typing import Any

import gymnasium
import numpy as np

from bellfit.base.errors import InputError
from bellfit.base.wrappers import working_layers

Table = dict[Any, dict[Any, list[tuple[float, Any, float, bool]]]]
"""By state and action: the probability, the next state, the reward and whether it terminates."""

_TEST_STEPS = 2000
_MEND = "Give the model as a table of transitions, or pass env.unwrapped with its plain rules."


def transition_table(env: Any) -> Table:
    """Return `P` under the wrappers that map rewards or actions. Refuse an environment that plays by other rules."""
    *wrappers, inner = working_layers(env)
    if not isinstance(getattr(inner, "P", None), dict):
        raise InputError(f"{inner} has no table of transitions. Use a toy-text environment, such as FrozenLake-v1.")
    if getattr(inner, "fickle_passenger", False):
        raise InputError(
            f"A fickle passenger changes destination, which the table of {inner} leaves out. "
            "Make it with fickle_passenger=False, or give the model as a table of transitions."
        )
    if wrappers or not type(inner).step.__module__.startswith("gymnasium."):
        return _tested_table(copy.deepcopy(env))  # A wrapper may keep state, and the user's must stay as it is.
    return inner.P


def _tested_table(env: Any) -> Table:
    *wrappers, inner = working_layers(env)
    table = inner.P
    for wrapper in reversed(wrappers):
        table = _wrapped(table, wrapper)
    # The table is by state, so the test must see states.
    for wrapper in wrappers:
        if isinstance(wrapper, gymnasium.ObservationWrapper):
            wrapper.observation = lambda observation: observation  # type: ignore[method-assign]
    inner.render_mode = None
    _check_against_play(table, [*wrappers, inner][0])
    return table


def _wrapped(table: Table, wrapper: Any) -> Table:
    step = type(wrapper).step
    if step is gymnasium.RewardWrapper.step:
        return {
            state: {
                action: [(mass, target, float(wrapper.reward(reward)), ended) for mass, target, reward, ended in law]
                for action, law in row.items()
            }
            for state, row in table.items()
        }
    if step is gymnasium.ActionWrapper.step and isinstance(space := wrapper.action_space, gymnasium.spaces.Discrete):
        played = {action: wrapper.action(action) for action in range(space.start, space.start + space.n)}
        return {
            state: {own: row[inner] for own, inner in played.items() if inner in row} for state, row in table.items()
        }
    resets_plainly = type(wrapper).reset is gymnasium.Wrapper.reset
    if isinstance(wrapper, gymnasium.ObservationWrapper) or (step is gymnasium.Wrapper.step and resets_plainly):
        return table
    raise InputError(f"The wrapper {type(wrapper).__name__} may change the rules in ways that no table shows. {_MEND}")


def _check_against_play(table: Table, env: Any) -> None:
    """Random play exposes a reward or an action that depends on more than the table knows."""
    rng = np.random.default_rng(0)
    state = env.reset(seed=0)[0]
    for _ in range(_TEST_STEPS):
        if not isinstance(state, Hashable) or not table.get(state):  # It does not show the table's states.
            return
        actions = list(table[state])
        action = actions[rng.integers(len(actions))]
        following, reward, terminated, truncated, _ = env.step(action)
        if not any(
            mass > 0 and ended == terminated and target == following and math.isclose(paid, reward, abs_tol=1e-12)
            for mass, target, paid, ended in table[state][action]
        ):
            raise InputError(
                f"In {env}, action {action} in state {state} led to state {following} and paid {reward}, which its "
                f"table does not allow. {_MEND}"
            )
        state = env.reset()[0] if terminated or truncated else following
