"""The layers of a wrapped Gymnasium environment."""

from typing import Any

import gymnasium
from gymnasium import wrappers

# These only watch, record or count steps.
_PASSIVE = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
)


def layers_of(env: Any) -> list[Any]:
    """Return the wrappers, outermost first, and then the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def working_layers(env: Any) -> list[Any]:
    """Return the layers that can change what happens."""
    return [layer for layer in layers_of(env) if type(layer) not in _PASSIVE]
