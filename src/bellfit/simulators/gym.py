"""Gymnasium environments behind the access protocols."""

import random
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from bellfit.base.errors import InputError, LimitError
from bellfit.base.wrappers import layers_of
from bellfit.simulators import snapshots
from bellfit.simulators.display import action_names, rendered
from bellfit.simulators.protocols import Online, Outcome, Resettable, Tried, detached, observation_key

MAX_ACTIONS = 10_000_000
_SELF_TEST_STEPS = 6
_MEND = (
    "Wrap it as bellfit.GymSimulator(env, save=..., restore=...), where save(env) returns its state and "
    "restore(env, state) puts that back, or as bellfit.GymSimulator(env, replay=True) to replay each episode "
    "from its seed."
)


def discrete_actions(env: Any) -> range:
    """Return the actions of an environment, which need not start at 0."""
    space = getattr(env, "action_space", None)
    if space is None or isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError(f"This {type(env).__name__} is not one Gymnasium environment. Make one with gymnasium.make.")
    if not isinstance(space, gymnasium.spaces.Discrete):
        raise InputError(
            f"The action space is {space}, and bellfit needs a Discrete one. "
            "List the actions worth taking with a wrapper, such as gymnasium.wrappers.DiscretizeAction."
        )
    if space.n > MAX_ACTIONS:
        raise LimitError(f"The environment has {space.n:,} actions, and the limit is {MAX_ACTIONS:,}.")
    return range(int(space.start), int(space.start + space.n))


def time_limit(env: Any) -> int | None:
    """Return the number of steps after which a `TimeLimit` wrapper truncates, if there is one."""
    clocks = [layer for layer in layers_of(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]
    return min((clock._max_episode_steps for clock in clocks), default=None)


def _observation(returned: Any) -> Any:
    if not isinstance(returned, tuple) or len(returned) != 2:
        raise InputError(f"The environment's reset returned {returned!r:.80}. It must return (observation, info).")
    return detached(returned[0])


def _outcome(returned: Any) -> Outcome:
    try:
        observation, reward, terminated, truncated, _ = returned
        observation = observation if type(observation) is int else detached(observation)
        # This runs once a sample, and the named tuple's own constructor takes as long as a simple step.
        return tuple.__new__(Outcome, (observation, float(reward), bool(terminated), bool(truncated)))
    except (TypeError, ValueError) as error:
        raise _bad_step(returned) from error


def _bad_step(returned: Any) -> InputError:
    return InputError(
        f"The environment's step returned {returned!r:.120}. "
        "It must return (observation, reward, terminated, truncated, info), with one number as the reward."
    )


class GymEpisodes:
    """Plays the environment itself, time limit and all, so nothing needs to be copied."""

    def __init__(self, env: Any, seed: int | np.random.Generator = 0) -> None:
        self._env, self._rng = env, np.random.default_rng(seed)

    def reseed(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def start(self) -> Any:
        return _observation(self._env.reset(seed=snapshots.draw_seed(self._rng)))

    def step(self, action: Any) -> Outcome:
        return _outcome(self._env.step(action))


class GymOnline(GymEpisodes, Online):
    """Online access."""

    def __init__(self, env: Any, seed: int | np.random.Generator = 0) -> None:
        self.actions = discrete_actions(env)
        super().__init__(env, seed)


class GymSimulator(Resettable):
    """Access with resets. It starts in the state that `env` is in, and does not count steps: see `time_limit`.

    By default it plays a private copy, and `env` is never touched.

    Args:
        save, restore: `save(env)` returns the state, and `restore(env, state)` puts it back. For an environment that
            cannot be copied; `env` itself is played.
        replay: go back by replaying the episode from its seed, on `env` itself. A sample at step h costs h steps.
        constant: names of attributes that never change, such as a large table, and so need not be copied. An
            environment can also list them itself, as `constant_attributes`.
    """

    def __init__(
        self,
        env: Any,
        *,
        save: Callable[[Any], Any] | None = None,
        restore: Callable[[Any, Any], object] | None = None,
        replay: bool = False,
        constant: Iterable[str] = (),
        seed: int | np.random.Generator = 0,
    ) -> None:
        self.actions = discrete_actions(env)
        self.time_limit = time_limit(env)
        self.action_names = action_names(env, self.actions)
        for layer in layers_of(env):
            if vars(layer).get("_update_running_mean"):
                raise InputError(
                    f"{type(layer).__name__} changes its scale at every step, so one state has many observations or "
                    "rewards. Remove the wrapper, or freeze it with update_running_mean = False."
                )
        if (save is None) != (restore is None) or (replay and save is not None):
            raise InputError("Give both save and restore, or replay=True, or none of the three.")
        self._world: snapshots.Snapshots
        if save is not None and restore is not None:
            self._world = snapshots.UserFunctions(env, save, restore)
        else:
            self._world = snapshots.Replays(env) if replay else _private_copy(env, set(constant))
        self.reseed(np.random.default_rng(seed))

    def reseed(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._world.reseed(rng)

    def start(self) -> Any:
        return _observation(self._world.reset(snapshots.draw_seed(self._rng)))

    def step(self, action: int) -> Outcome:
        return _outcome(self._world.step(action))

    def try_each(self, actions: Sequence[int], checkpoint: Any) -> Tried:
        """Step and restore for each action. Most samples are drawn here, so it builds no `Outcome`."""
        world, observations, rewards, terminated = self._world, [], [], []
        for action in actions:
            returned = world.step(action)
            try:
                observation, reward, ended, _, _ = returned
                rewards.append(reward if type(reward) is float else float(reward))
                terminated.append(ended is not False and bool(ended))
            except (TypeError, ValueError) as error:
                raise _bad_step(returned) from error
            observations.append(observation if type(observation) is int else detached(observation))
            world.load(checkpoint)
        return observations, rewards, terminated

    def checkpoint(self) -> Any:
        try:
            return self._world.save()
        except Exception as error:  # Some environments open their engine only at the first reset.
            raise _cannot_copy(error) from error

    def restore(self, checkpoint: Any) -> None:
        self._world.load(checkpoint)

    def render(self) -> Any:
        """Return the current state as text or as an image, or None."""
        here = self.checkpoint()
        shown = rendered(self._world.env)
        self.restore(here)  # Drawing may have left a window in the environment, which cannot be saved.
        return shown

    def self_test(self, horizon: int | None = None) -> int:
        """Check that, given equal seeds, a restored state goes on as its source did. Return the steps that it took."""
        rng, steps = self._rng, 0
        length = min(horizon or _SELF_TEST_STEPS, _SELF_TEST_STEPS)
        for lead in sorted({0, length // 2}):
            plays = [self.actions[index] for index in rng.integers(len(self.actions), size=length)]
            seed = snapshots.draw_seed(rng)
            self._world.reset(seed)
            led, ended = self._trace(plays[:lead], seed)
            steps += len(led)
            if ended:
                continue
            here = self.checkpoint()
            traces = [self._trace(plays[lead:], seed)[0]]
            for _ in range(2):
                self.restore(here)
                traces.append(self._trace(plays[lead:], seed)[0])
            steps += sum(map(len, traces))
            if any(trace != traces[0] for trace in traces):
                raise InputError(
                    "A restored state of the environment does not go on as the original did, though the seeds are "
                    f"equal. Some of its state is not being saved, or it draws from a generator of its own making at "
                    f"each step (use self.np_random). {_MEND}"
                )
        self.reseed(rng)
        return steps

    def _trace(self, plays: Sequence[int], seed: int) -> tuple[list[Hashable], bool]:
        """Play with every generator in a known state. The global ones are put back, so they repeat too."""
        numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
        self._world.reseed(np.random.default_rng(seed))
        trace: list[Hashable] = []
        ended = False
        for action in plays:
            observation, reward, terminated, truncated = self.step(action)
            trace.append((observation_key(observation), reward.hex(), terminated))
            if ended := terminated or truncated:
                break
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
        return trace, ended


def _cannot_copy(error: Exception) -> InputError:
    return InputError(f"The environment cannot be copied ({type(error).__name__}: {error}). {_MEND}")


def _private_copy(env: Any, constant: set[str]) -> snapshots.Snapshots:
    if not snapshots.copies_itself(env):
        with suppress(Exception):  # Some objects can be copied but not pickled, such as a cached local function.
            return snapshots.Attributes(env, constant)
    try:
        return snapshots.DeepCopies(env)
    except Exception as error:  # Copying runs the user's code, which may raise anything.
        raise _cannot_copy(error) from error
