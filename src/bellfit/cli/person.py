"""A person at the terminal, as the expert of `bellfit plan`."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bellfit.base.errors import InputError
from bellfit.base.files import write_whole
from bellfit.cli.output import complain, say
from bellfit.simulators.answers import describe

_MAX_CHARACTERS = 2000


class Person:
    """`show(observation, step)` returns text or an image of the state, or None. An image is written to `image`."""

    def __init__(self, actions: range, names: list[str] | None, show: Callable[[Any, int], Any], image: Path) -> None:
        if names is not None and len(names) != len(actions):
            raise InputError(f"There are {len(names)} names for {len(actions)} actions. Give one each, in order.")
        self._actions = actions
        self._names = dict(zip(actions, names or (), strict=False))
        self._show = show
        self._image = image

    def __call__(self, observation: Any, step: int) -> int:
        say(f"\nStep {step}:")
        print(self._view(observation, step))  # As it is: a rendering may hold the terminal's colour codes.
        for action, name in self._names.items():
            say(f"  {action}: {name}")
        while True:
            print(f"Your action, {self._actions[0]} to {self._actions[-1]} (q to stop): ", end="", flush=True)
            line = sys.stdin.readline()
            typed = line.strip().lower()
            if not line or typed == "q":
                raise InputError("Stopped. Your answers are saved: run the same command to go on.")
            if (meant := self._meant(typed)) is not None:
                return meant
            complain(f'"{line.strip()[:40]}" is not an action.')

    def _view(self, observation: Any, step: int) -> str:
        shown = self._show(observation, step)
        if shown is not None and getattr(shown, "ndim", 0) != 3:
            return str(shown)
        text = describe(observation)[:_MAX_CHARACTERS]
        if shown is None:
            return text
        from matplotlib.image import imsave

        content = io.BytesIO()
        imsave(content, shown, format="png")
        write_whole({self._image: content.getvalue()})
        return f"{text}\nIt is drawn in {self._image}"

    def _meant(self, typed: str) -> int | None:
        """Take a number, a name, or a word that only one name has."""
        if typed.removeprefix("-").isdecimal():
            return int(typed) if int(typed) in self._actions else None
        named = [action for action, name in self._names.items() if typed == name.lower()]
        named = named or [action for action, name in self._names.items() if typed in name.lower().split()]
        return named[0] if len(named) == 1 else None
