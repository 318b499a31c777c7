"""`bellfit act`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bellfit.cli.output import Json, complain, print_json, progress_bar, say


def command(
    policy: Annotated[Path, typer.Argument(metavar="POLICY", help="A policy.bellfit that `learn` wrote.")],
    states: Annotated[Path, typer.Argument(metavar="STATES", help="A table with the policy's state columns.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl to write. Default: CSV on the screen."),
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    json: Json = False,
) -> None:
    """Add the policy's action to each row of a table, and whether the log covered it."""
    from bellfit.base.files import refuse_overwriting, write_whole
    from bellfit.policies.file import load_policy
    from bellfit.workflows.acting import decide

    refuse_overwriting([policy, states], [out])
    with progress_bar() as progress:
        progress("acting", 0, 1)
        decisions = decide(load_policy(policy), states, sheet)
    rows, outside = len(decisions.actions), int((~decisions.covered).sum())
    if out is not None:
        write_whole({out: decisions.to_bytes(out)})
    if json:
        print_json({"actions": decisions.actions, "covered": decisions.covered})
    elif out is not None:
        say(f"Wrote {rows:,} row{'s' * (rows != 1)} to {out}")
    elif sys.stdout.isatty():
        say(decisions.to_bytes(None).decode().removesuffix("\n"))
    else:
        sys.stdout.buffer.write(decisions.to_bytes(None))
    if outside:
        complain(f"Outside what the log covered: {outside:,} of {rows:,} rows. The action there is a guess.")
