"""What a person needs to answer for an environment: the names of its actions, and a picture of its state."""

import re
from typing import Any

import gymnasium

from bellfit.base.wrappers import layers_of

# Gymnasium lists the actions in each class's docstring, as "- 0: Move left" or as the rows of a table.
_SECTION = re.compile(r"## Action Space(.*?)(?:##|\Z)", re.DOTALL)
_ENTRY = re.compile(r"^\s*[-*|]\s*(\d+)\s*[:|]\s*([^|\n]*[^|\s])", re.MULTILINE)


def action_names(env: Any, actions: range) -> list[str] | None:
    """Return a name for each action, from `get_action_meanings()` or from the docstring, if either has them all."""
    *wrappers, inner = layers_of(env)
    if any(isinstance(wrapper, gymnasium.ActionWrapper) for wrapper in wrappers):
        return None
    if hasattr(inner, "get_action_meanings"):
        names = dict(zip(actions, map(str, inner.get_action_meanings()), strict=False))
    else:
        entries = _ENTRY.findall("".join(_SECTION.findall(type(inner).__doc__ or "")))
        names = {int(action): name for action, name in entries}
    return [names[action] for action in actions] if names.keys() == set(actions) else None


def rendered(env: Any) -> Any:
    """Return the current state as text, or else as an image, or None if the environment can draw neither."""
    inner = layers_of(env)[-1]
    modes = getattr(inner, "metadata", {}).get("render_modes", ())
    mode = next((mode for mode in ("ansi", "rgb_array") if mode in modes), None)
    if mode is None:
        return None
    earlier = inner.render_mode
    inner.render_mode = mode
    try:
        return inner.render()
    except gymnasium.error.DependencyNotInstalled:  # Gymnasium's images need pygame.
        return None
    finally:
        inner.render_mode = earlier
