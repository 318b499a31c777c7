"""`bellfit act`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from bellfit.cli.output import Json, complain, print_json, progress_bar, say


def command(
    policy: Annotated[Path, typer.Argument(metavar="POLICY", help="A policy.bellfit that `learn` wrote.")],
    states: Annotated[
        Path, typer.Argument(metavar="STATES", help="A table with the policy's state columns, a folder, a glob, or -.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl to write. Default: CSV on the screen."),
    ] = None,
    values: Annotated[bool, typer.Option("--values", help="Add each action's estimated value, to rank by.")] = False,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    json: Json = False,
) -> None:
    """Add the policy's action to each row of a table, and whether the log covered it."""
    from bellfit.base.files import is_stream, refuse_overwriting, write_whole
    from bellfit.policies.file import load_policy
    from bellfit.tables.folders import list_files
    from bellfit.tables.writing import format_of
    from bellfit.workflows.acting import decide

    listing = list_files(states)
    out = None if out == Path("-") else out
    if out is not None:
        refuse_overwriting([policy, *listing.files], [out])
        format_of(out)  # It refuses an unknown format, before the work.
    for note in listing.notes:
        complain(note)
    with progress_bar() as progress:
        progress("acting", 0, 1)
        loaded = load_policy(policy)
        decisions = decide(loaded, listing, sheet, values)
    counts = [(len(added), added["covered"].not_().sum()) for added in decisions.added()]
    rows, outside = map(sum, zip(*counts, strict=True))
    if out is not None:
        write_whole({out: lambda file: decisions.write(file, out)})
    if json:
        keys = {"actions": "action", "covered": "covered"}
        answer = {key: [cell for added in decisions.added() for cell in added[name]] for key, name in keys.items()}
        if values:
            answer["labels"] = loaded.actions
            answer["values"] = [row for added in decisions.added() for row in added.drop(keys.values()).rows()]
        print_json(answer)
    elif out is not None:
        tell = complain if is_stream(out) else say  # The stream may be standard output.
        tell(f"Wrote {rows:,} row{'s' * (rows != 1)} to {out}")
    elif sys.stdout.isatty():
        decisions.write(text := io.BytesIO(), Path())
        say(text.getvalue().decode().removesuffix("\n"))
    else:
        decisions.write(sys.stdout.buffer, Path())
    if outside:
        complain(f"Outside what the log covered: {outside:,} of {rows:,} rows. The action there is a guess.")
