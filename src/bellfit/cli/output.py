"""What commands print. Answers go to standard output, and all else to standard error."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from bellfit.base.plain import to_json
from bellfit.base.progress import Progress

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, typer.Option(min=0, help="The same input and seed give the same output.")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS|local", help="Work on a Dask cluster: a scheduler's address, or start one here."),
]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _as_text(text: str) -> str:
    """Spell out control characters, so that a label cannot steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    print(_as_text(text))


def complain(text: str) -> None:
    print(f"bellfit: {_as_text(text)}", file=sys.stderr)


def print_json(value: Any) -> None:
    print(to_json(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(_as_text(name), overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(_as_text(str(cell)) for cell in row))
    Console(markup=False, emoji=False, highlight=False).print(table)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress on standard error, where that is a terminal."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
