"""`bellfit demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from bellfit.cli.answer import say_wrapped, show_result
from bellfit.cli.output import Json, Seed, print_json, progress_bar, say


def command(
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="A folder for the log and what is learned from it.")
    ] = Path("out/demo"),
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn when to replace a machine from a simulated log, and check the answer."""
    from bellfit.base.files import write_whole
    from bellfit.tables.table import table_bytes
    from bellfit.workflows.demo import run_demo

    with progress_bar() as progress:
        demo = run_demo(seed, progress)
    result, log = demo.result, out / "machines.csv"
    again = shlex.join(map(str, ["bellfit", "learn", log, "--gamma", result.gamma, "--seed", seed, "--out", out]))
    files = {log: table_bytes(demo.table)} | {out / name: content for name, content in result.files(again).items()}
    write_whole(files)
    if json:
        print_json(result.to_dict() | {"truth": demo.truth})
        return
    say_wrapped(
        f"A crew decides each week whether to keep or replace each of {result.log.episodes} machines. bellfit sees "
        "only their log. The true values come from the simulator that made it."
    )
    say()
    show_result(result, list(files), demo.truth)
    say(f"\nThe same, as you would run it on a log of your own:\n  {again}")
