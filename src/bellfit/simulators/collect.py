"""Between Gymnasium and logs: observations as state columns, and episodes as a table of decisions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from gymnasium import spaces

from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError
from bellfit.logs.arrays import discrete_columns, is_one_amount
from bellfit.logs.columns import MAX_CATEGORIES
from bellfit.policies.policy import Policy
from bellfit.simulators.gym import GymEpisodes, discrete_actions

_LONGEST_EPISODE = 100_000  # for an environment with no time limit


class Decision(NamedTuple):
    episode: int
    step: int
    observation: Any
    action: Any  # a number of a Discrete space, or an amount
    reward: float
    next_observation: Any
    terminated: bool
    truncated: bool
    propensity: float | None = None


def observation_columns(space: spaces.Space[Any], observations: Sequence[Any], name: str = "obs") -> dict[str, Any]:
    """Return the state columns: `obs` for one number, `obs_0`, `obs_1`, ... for more, and `obs_<key>` for a Dict."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        columns: dict[str, Any] = {}
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            columns |= observation_columns(part, [observation[key] for observation in observations], f"{name}_{key}")
        return columns
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(f"Observations of {space} do not fit in columns. Wrap the environment to give numbers.")
    values = np.asarray(observations)
    values = values.astype(float if values.dtype.kind == "f" else np.int64)
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{index}": column for index, column in enumerate(values.reshape(len(values), -1).T)}


def decision_table(space: spaces.Space[Any], decisions: Sequence[Decision]) -> pl.DataFrame:
    """Return a table that `read_log` reads as it is. It has `next_` columns, so that no transition is lost."""
    by_field = dict(zip(Decision._fields, zip(*decisions, strict=True), strict=True))
    terminated = np.array(by_field["terminated"], bool)
    return pl.DataFrame(
        {name: np.array(by_field[name]) for name in ("episode", "step")}
        | observation_columns(space, by_field["observation"])
        | {"action": np.array(by_field["action"]), "reward": np.array(by_field["reward"], float)}
        | {"terminated": terminated, "truncated": np.array(by_field["truncated"], bool) & ~terminated}
        | ({} if None in by_field["propensity"] else {"propensity": np.array(by_field["propensity"], float)})
        | observation_columns(space, by_field["next_observation"], "next_obs")
    )


def _as_labels(column: str, codes: range) -> pl.Expr:
    labels = pl.Enum(list(map(str, codes))) if len(codes) <= MAX_CATEGORIES else pl.Categorical()
    return pl.col(column).cast(pl.String).cast(labels)


class _Labels:
    """A Discrete action space."""

    def __init__(self, env: Any) -> None:
        self._actions = discrete_actions(env)

    def drawn(self, rng: np.random.Generator) -> int:
        return self._actions[rng.integers(len(self._actions))]

    def checked(self, action: Any) -> int:
        if action not in self._actions:
            raise InputError(f"The policy chose {action!r}, but the environment's actions are {list(self._actions)}.")
        return int(action)

    def propensity(self, epsilon: float, is_preferred: bool) -> float | None:
        return epsilon / len(self._actions) + (1 - epsilon) * is_preferred

    def as_action(self, action: float) -> Any:
        return action


class _Amounts:
    """A Box action space that holds one number."""

    def __init__(self, space: spaces.Box) -> None:
        self._space = space
        self._low = float(space.low.item())
        self._high = float(space.high.item())

    def drawn(self, rng: np.random.Generator) -> float:
        if not self._space.is_bounded():
            raise InputError(f"{self._space} has no bounds to draw between. Give a policy that adds its own noise.")
        is_whole = self._space.dtype is not None and self._space.dtype.kind != "f"
        return self.checked(
            rng.integers(int(self._low), int(self._high) + 1) if is_whole else rng.uniform(self._low, self._high)
        )

    def checked(self, action: Any) -> float:
        """Return the amount as the environment will get it."""
        given = np.asarray(action)
        if given.size == 1 and given.dtype.kind in "iuf":
            amount = float(given.astype(self._space.dtype).item())
            if self._low <= amount <= self._high:
                return amount
        raise InputError(f"The policy chose {action!r}, but the environment takes one number in {self._space}.")

    def propensity(self, epsilon: float, is_preferred: bool) -> float | None:
        """An amount has a density, and no probability."""
        return None

    def as_action(self, action: float) -> Any:
        return np.full(self._space.shape, action, self._space.dtype)


def collect(
    env: Any,
    policy: Policy | Callable[[Any], Any] | None = None,
    *,
    episodes: int | None = None,
    rows: int | None = None,
    epsilon: float = 0.0,
    seed: int = 0,
) -> pl.DataFrame:
    """Play a Gymnasium environment until there are so many `episodes` or `rows`, and return the table of decisions.

    `policy` is a bellfit policy, a function from an observation to an action, or None for uniform actions. With
    chance `epsilon` a uniform action replaces its choice. Propensities are recorded where they are certain: not for a
    function, which may draw at random itself. A Discrete observation is a column of labels. The actions are
    Discrete, or a Box of one number, which has no propensities.
    """
    if episodes is None and rows is None:
        raise InputError("Say how much to collect, with episodes= or rows=.")
    for name, count in {"episodes": episodes, "rows": rows}.items():
        check_count(name, 1 if count is None else count)
    check_number("epsilon", epsilon, minimum=0, maximum=1)
    world_rng, action_rng = np.random.default_rng(seed).spawn(2)
    actions = _Amounts(env.action_space) if is_one_amount(getattr(env, "action_space", None)) else _Labels(env)
    world = GymEpisodes(env, world_rng)
    space = env.observation_space
    epsilon = 1.0 if policy is None else epsilon

    def decide(observation: Any, step: int) -> tuple[float, float | None]:
        if isinstance(policy, Policy):
            preferred = actions.checked(policy.act(observation_columns(space, [observation]) | {"step": [step]})[0])
        else:
            preferred = 0 if policy is None else actions.checked(policy(observation))
        action = actions.drawn(action_rng) if action_rng.random() < epsilon else preferred
        return action, None if callable(policy) else actions.propensity(epsilon, action == preferred)

    decisions: list[Decision] = []
    episode = 0
    while episode != episodes and len(decisions) != rows:
        observation = world.start()
        for step in range(_LONGEST_EPISODE):
            action, propensity = decide(observation, step)
            following, reward, terminated, truncated = world.step(actions.as_action(action))
            truncated = truncated or len(decisions) + 1 == rows or step + 1 == _LONGEST_EPISODE
            decisions.append(
                Decision(episode, step, observation, action, reward, following, terminated, truncated, propensity)
            )
            if terminated or truncated:
                break
            observation = following
        episode += 1
    coded = discrete_columns(space) | discrete_columns(space, "next_obs")
    return decision_table(space, decisions).with_columns(_as_labels(*column) for column in coded.items())
