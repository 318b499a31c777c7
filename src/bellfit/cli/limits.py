"""The options that set a budget."""

from collections.abc import Sequence
from typing import Annotated

import typer

from bellfit.base.errors import InputError

Limits = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=X", help="Keep this outcome's value to at most X. Repeat it.")
]
Shares = Annotated[
    list[str] | None, typer.Option(metavar="LABEL=X", help="Take this action in at most the share X of decisions.")
]


def named_numbers(option: str, given: Sequence[str] | None) -> dict[str, float]:
    """Read NAME=X, or several with commas between. A name may hold both signs, so a pair ends only with its number."""
    found: dict[str, float] = {}
    for text in given or ():
        pending: list[str] = []
        for piece in text.split(","):
            pending.append(piece)
            name, _, size = ",".join(pending).rpartition("=")
            if name.strip() and (number := _number(size)) is not None:
                if name.strip() in found:
                    raise InputError(f"{option} names {name.strip()!r} twice. Give it once.")
                found[name.strip()] = number
                pending = []
        if pending:
            raise InputError(f"{option} is {text!r}. Write a name, an equals sign and a number, such as mail=0.2.")
    return found


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
