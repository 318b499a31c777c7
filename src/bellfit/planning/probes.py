"""Some observations with a summary of their features, by which a saved plan recognises its feature function."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError
from bellfit.planning.task import State, Task

_MAX_PROBES = 200
_MAX_CHARACTERS = 500_000
_CONTAINERS = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}
_TOLERANCE = 1e-5  # Another machine may round 32-bit features differently.


def _encoded(value: Any) -> Any:
    """Return JSON from which `_decoded` makes the same types again, or raise TypeError."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return ["array" if isinstance(value, np.ndarray) else "scalar", value.tolist(), value.dtype.str]
    if type(value) in _CONTAINERS.values():
        return [type(value).__name__, [_encoded(part) for part in value]]
    if isinstance(value, dict):
        return ["dict", [_encoded(item) for item in value.items()]]
    raise TypeError(type(value))


def _decoded(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, content, *dtype = value
    if dtype:
        array = np.array(content, dtype[0])
        return array if kind == "array" else array[()]
    return (dict if kind == "dict" else _CONTAINERS[kind])(map(_decoded, content))


def _signature(psi: Floats) -> list[float]:
    """Return the length, and a projection that a change of any feature or of their order would move."""
    return [float(np.linalg.norm(psi)), float(psi @ np.cos(1 + np.arange(len(psi))))]


def take_probes(states: Iterable[State]) -> list[Any]:
    """Return probes as JSON. There are none if the observations are objects, which only code could rebuild."""
    states = list(states)
    probes: dict[str, Any] = {}
    characters = 0
    for state in states[:: 1 + len(states) // _MAX_PROBES]:
        try:
            probe = [_encoded(state.observation), state.step, _signature(state.psi)]
        except TypeError:
            continue
        text = json.dumps(probe)
        probes[text] = probe
        characters += len(text)
        if characters > _MAX_CHARACTERS:
            break
    return list(probes.values())


def check_features(task: Task, probes: list[Any]) -> None:
    """Raise unless the task's features are those that the probes were taken from."""
    for encoded, step, signature in probes:
        observation = _decoded(encoded)
        if not np.allclose(_signature(task.psi(observation, step)), signature, 0, _TOLERANCE * signature[0]):
            raise InputError(
                f"These are not the features that the plan was made with: they differ for {observation!r:.80} at step "
                f"{step}. Give the same function, or plan again."
            )
