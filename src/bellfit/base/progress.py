"""How a long computation says how far it is. Only the command line shows it."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes the name of the stage, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Ignore progress."""
