"""Four ways to bring a Gymnasium environment back to an earlier state.

Each keeps one rule: a restored environment draws fresh randomness. A copied generator would repeat its draws.
"""

import copy
import enum
import io
import itertools
import pickle
import random
import types
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.utils import EzPickle

from bellfit.base.wrappers import layers_of, working_layers
from bellfit.simulators.protocols import detached

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_CONSTANTS = (int, float, str, bytes, type(None), np.number, np.bool_, type, types.ModuleType, types.FunctionType)
_DESCRIPTIONS = {"metadata", "_metadata", "spec", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
_LARGE_ARRAY_BYTES = 2048


class Snapshots(Protocol):
    """An environment that can be played, saved and loaded. What `save` returns can be loaded many times."""

    env: Any  # the one that is played

    def reset(self, seed: int) -> Any: ...
    def step(self, action: int) -> Any: ...
    def save(self) -> Any: ...
    def load(self, snapshot: Any) -> None: ...
    def reseed(self, rng: np.random.Generator) -> None: ...


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))  # Some environments hand their seed to a 32-bit generator.


def _link(layers: list[Any]) -> Any:
    for outer, inner in itertools.pairwise(layers):
        outer.env = inner
    if vars(layers[-1]).get("render_mode") == "human":
        layers[-1].render_mode = None
    return layers[0]


def _reseed_generators(objects: Iterable[Any], rng: np.random.Generator) -> None:
    for each in objects:
        if isinstance(each, np.random.Generator):
            each.bit_generator.state = type(each.bit_generator)(draw_seed(rng)).state
        elif isinstance(each, np.random.RandomState | random.Random):
            each.seed(draw_seed(rng))


def _is_table(name: str, value: Any) -> bool:
    """Recognise Gymnasium's table of transitions, `P[state][action] = [(probability, next, reward, ended), ...]`."""
    if name != "P" or not isinstance(value, dict):
        return False
    try:
        return len(value[0][0][0]) == 4
    except (LookupError, TypeError):
        return False


def _rebound(value: Any, twins: dict[int, Any]) -> Any:
    """Point a closure over the user's environment, as in a wrapper's lambda, at the working copy."""
    if not isinstance(value, types.FunctionType) or not value.__closure__:
        return value
    cells = tuple(
        types.CellType(twins[id(cell.cell_contents)]) if id(cell.cell_contents) in twins else cell
        for cell in value.__closure__
    )
    function = types.FunctionType(value.__code__, value.__globals__, value.__name__, value.__defaults__, cells)
    function.__kwdefaults__ = value.__kwdefaults__
    return function


def copies_itself(env: Any) -> bool:
    """Say whether some layer defines how it is copied. `EzPickle` does not count: it copies to a new, reset object."""
    return any(
        hook in vars(base)
        for layer in working_layers(env)
        for base in type(layer).__mro__[:-1]
        if base is not EzPickle
        for hook in ("__deepcopy__", "__getstate__", "__reduce__", "__reduce_ex__")
    )


class Attributes(Snapshots):
    """Saves the attributes of a private copy of each layer.

    Numbers, functions, spaces and generators are kept by reference. The rest goes through an in-memory pickle, which
    is ten times as fast as `deepcopy`. Large arrays are made read-only and shared, until the environment writes to one.
    """

    def __init__(self, env: Any, constant: Iterable[str] = ()) -> None:
        sources = working_layers(env)
        self._layers = [object.__new__(type(source)) for source in sources]
        memo: dict[int, Any] = {}
        for layer in reversed(layers_of(env)):  # A passive wrapper stands for the layer below it.
            twin = self._layers[sources.index(layer)] if layer in sources else memo[id(layer.env)]
            memo[id(layer)] = twin
        twins = dict(memo)
        shared = {
            id(value): value
            for source in sources
            for name, value in vars(source).items()
            if name in _DESCRIPTIONS
            or name in constant
            or name in getattr(source, "constant_attributes", ())
            or _is_table(name, value)
            or type(value) is types.ModuleType
        }
        memo |= shared
        for source, layer in zip(sources, self._layers, strict=True):
            vars(layer).update(
                {name: _rebound(value, twins) for name, value in copy.deepcopy(vars(source), memo).items()}
            )
        self.env = _link(self._layers)
        made = [value for value in memo.values() if id(value) not in shared]
        self._first_generators = [value for value in made if isinstance(value, _GENERATORS)]
        self._frozen = {
            id(value): value
            for value in made
            if type(value) is np.ndarray and value.nbytes >= _LARGE_ARRAY_BYTES and value.dtype != object
        }
        for array in self._frozen.values():
            array.flags.writeable = False
        self._kept = shared | self._frozen | {id(layer): layer for layer in self._layers}
        self._kept_types: dict[type, bool] = {}
        self._thawed = False
        self._here: Any = None  # A snapshot of the current state, while there is one.
        self.load(self.save())  # Fail now if something cannot be saved.

    def reset(self, seed: int) -> Any:
        return self._thawing(lambda: self.env.reset(seed=seed))

    def step(self, action: int) -> Any:
        if self._frozen and not self._thawed:
            return self._thawing(lambda: self.env.step(action))
        self._here = None
        return self.env.step(action)

    def _thawing(self, call: Callable[[], Any]) -> Any:
        before, self._here = self.save(), None
        try:
            return call()
        except Exception:
            if self._thawed or not self._frozen:
                raise
        # It may have written to a shared array. From now on those are copied like the rest.
        self._thawed = True
        self.load(before)
        self._here = None
        return call()

    def _is_kept(self, value: Any) -> bool:
        kind = type(value)
        if kind not in self._kept_types:
            self._kept_types[kind] = issubclass(kind, (*_CONSTANTS, *_GENERATORS, gymnasium.Space, enum.Enum))
        return self._kept_types[kind] or id(value) in self._kept

    def save(self) -> Any:
        if self._here is None:
            whole = [dict(vars(layer)) for layer in self._layers]
            changing = [{name: value for name, value in each.items() if not self._is_kept(value)} for each in whole]
            references: list[Any] = []
            self._here = whole, self._dump(changing, references) if any(changing) else None, references
        return self._here

    def _dump(self, value: Any, references: list[Any]) -> bytes:
        def reference(part: Any) -> int | None:
            if type(part) in (int, float, str, bool) or part is None or not self._is_kept(part):
                return None
            references.append(part)
            return len(references) - 1

        buffer = io.BytesIO()
        pickler = _Pickler(buffer, pickle.HIGHEST_PROTOCOL)
        pickler.persistent_id = reference  # type: ignore[method-assign]
        pickler.dump(value)
        return buffer.getvalue()

    def load(self, snapshot: Any) -> None:
        whole, changing, references = snapshot
        if self._thawed:
            whole, references = self._with_writable_arrays(whole, references)
        for layer, attributes in zip(self._layers, whole, strict=True):
            layer.__dict__ = attributes.copy()
        if changing is not None:
            unpickler = _Unpickler(io.BytesIO(changing))
            unpickler.persistent_load = references.__getitem__  # type: ignore[method-assign]
            for layer, attributes in zip(self._layers, unpickler.load(), strict=True):
                layer.__dict__.update(attributes)
        self._here = snapshot

    def _with_writable_arrays(self, whole: list[dict[str, Any]], references: list[Any]) -> Any:
        memo: dict[int, Any] = {}

        def writable(value: Any) -> Any:
            return copy.deepcopy(value, memo) if id(value) in self._frozen else value

        layers = [{name: writable(value) for name, value in each.items()} for each in whole]
        return layers, [writable(value) for value in references]

    def reseed(self, rng: np.random.Generator) -> None:
        whole, _, references = self.save()
        in_use = [*(value for each in whole for value in each.values()), *references]
        _reseed_generators([*self._first_generators, *in_use], rng)


class _Pickler(pickle.Pickler):
    """A subclass, because the built-in type takes no attributes."""


class _Unpickler(pickle.Unpickler):
    """Reads only what `_Pickler` wrote in this process."""


class DeepCopies(Snapshots):
    """Copies the whole stack, for an environment that has its own way of being copied."""

    def __init__(self, env: Any) -> None:
        if any(
            type(layer).__getstate__ is EzPickle.__getstate__ and not hasattr(layer, "__deepcopy__")
            for layer in layers_of(env)
        ):
            raise TypeError("a copy of an EzPickle environment is a new one, without its state")
        self._rng = np.random.default_rng(0)
        self.env = _link(working_layers(copy.deepcopy(env)))

    def reset(self, seed: int) -> Any:
        return self.env.reset(seed=seed)

    def step(self, action: int) -> Any:
        return self.env.step(action)

    def save(self) -> Any:
        return copy.deepcopy(self.env)

    def load(self, snapshot: Any) -> None:
        memo: dict[int, Any] = {}
        self.env = copy.deepcopy(snapshot, memo)
        # A class's own __deepcopy__ may not fill the memo.
        _reseed_generators([*memo.values(), *vars(layers_of(self.env)[-1]).values()], self._rng)

    def reseed(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.load(self.env)


class _InPlace(Snapshots):
    """Plays the user's own environment, which cannot be copied."""

    def __init__(self, env: Any) -> None:
        self._user_env = env
        self._layers = layers_of(env)
        self.env = working_layers(env)[0]
        self._rng = np.random.default_rng(0)

    def reset(self, seed: int) -> Any:
        return self._user_env.reset(seed=seed)

    def step(self, action: int) -> Any:
        return self.env.step(action)

    def reseed(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._refresh(draw_seed(rng))

    def _refresh(self, seed: int) -> None:
        _reseed_generators(vars(self._layers[-1]).values(), np.random.default_rng(seed))


class UserFunctions(_InPlace):
    """Calls the user's `save(env)` and `restore(env, saved)`."""

    def __init__(self, env: Any, save: Callable[[Any], Any], restore: Callable[[Any, Any], object]) -> None:
        super().__init__(env)
        self._save, self._restore = save, restore
        self._clocks = [layer for layer in self._layers if isinstance(layer, wrappers.TimeLimit)]

    def save(self) -> Any:
        return detached(self._save(self._user_env)), [clock._elapsed_steps for clock in self._clocks]

    def load(self, snapshot: Any) -> None:
        self._restore(self._user_env, detached(snapshot[0]))
        for clock, elapsed in zip(self._clocks, snapshot[1], strict=True):
            clock._elapsed_steps = elapsed
        self._refresh(draw_seed(self._rng))  # The user's functions may have saved the generator too.


class Replays(_InPlace):
    """Resets with the episode's seed and plays its actions again, each with the seed that it had."""

    _history: tuple[Any, ...] = ()

    def reset(self, seed: int) -> Any:
        self._history = (seed,)
        return super().reset(seed)

    def step(self, action: int) -> Any:
        seed = draw_seed(self._rng)
        self._history += ((action, seed),)
        self._refresh(seed)
        return super().step(action)

    def save(self) -> Any:
        return self._history

    def load(self, snapshot: Any) -> None:
        super().reset(snapshot[0])
        for action, seed in snapshot[1:]:
            self._refresh(seed)
            super().step(action)
        self._history = snapshot
