"""The argument and the options of every command that reads a log."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from bellfit.logs.large import LargeLog
    from bellfit.logs.log import Log


class Ends(StrEnum):
    terminated = "terminated"
    truncated = "truncated"


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


def _columns(meaning: str) -> Any:
    return typer.Option(metavar="A,B,C", help=meaning)


@dataclass(frozen=True)
class LogReader:
    """What the command line says of the log. Calling it reads the log."""

    path: Annotated[
        Path,
        typer.Argument(metavar="LOG", help="CSV, Parquet, xlsx, JSON Lines, or a folder or glob."),
    ]
    episode: Annotated[str | None, _column("Names the episode. Default: episode.")] = None
    step: Annotated[str | None, _column("A number or a date that orders the rows. Default: step.")] = None
    action: Annotated[str | None, _column("What was done. Default: action.")] = None
    reward: Annotated[str | None, _column("What followed the action. Default: reward.")] = None
    terminated: Annotated[str | None, _column("True where the process really ended. Default: terminated.")] = None
    truncated: Annotated[str | None, _column("True where only the record stops. Default: truncated.")] = None
    propensity: Annotated[str | None, _column("The logged action's probability. Default: propensity.")] = None
    state: Annotated[list[str] | None, _columns("What was known before the action. Default: all the rest.")] = None
    ignore: Annotated[list[str] | None, _columns("Columns to keep out of the state.")] = None
    adjust: Annotated[list[str] | None, _columns("Known before the action, but not for the policy to use.")] = None
    outcomes: Annotated[list[str] | None, _columns("Other results of the action, valued beside the reward.")] = None
    count: Annotated[str | None, _column("How many equal one-step episodes the row stands for.")] = None
    continuous: Annotated[bool, typer.Option("--continuous", help="The action is an amount.")] = False
    per: Annotated[str | None, typer.Option(metavar="TIME", help="Discount per so much time, such as 1d or 7.")] = None
    categorical: Annotated[list[str] | None, _columns("Columns that hold codes, not amounts.")] = None
    group: Annotated[str | None, _column("Keeps episodes with one value together in splits and intervals.")] = None
    ends: Annotated[Ends | None, typer.Option(help="What it means when an episode stops without a flag.")] = None
    horizon: Annotated[int | None, typer.Option(min=1, help="Episodes end after this many steps.")] = None
    allow_gaps: Annotated[bool, typer.Option("--allow-gaps", help="A skipped step is no lost row.")] = False
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None

    def __call__(self, policies: Iterable[Any] = ()) -> "Log | LargeLog":
        """Read the log as these policies need it."""
        from bellfit.policies.targets import as_target
        from bellfit.workflows.reading import read_for

        options = dict(vars(self))
        return read_for(options.pop("path"), list(map(as_target, policies)), **options)


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the log's argument and options, in place of its first parameter, which takes a LogReader."""
    path, *options = inspect.signature(LogReader).parameters.values()
    _, *own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (path, *own, *options)]

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        command(LogReader(**{field.name: given.pop(field.name) for field in fields(LogReader)}), **given)

    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
