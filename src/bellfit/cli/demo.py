"""`bellfit demo`."""

import shlex
from json import loads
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
    from bellfit.base.outputs import check_outputs
    from bellfit.tables.table import table_bytes
    from bellfit.workflows.demo import run_demo
    from bellfit.workflows.result import FILES

    log = out / "machines.csv"
    _refuse_other_work(log, seed)
    check_outputs("learn", out, FILES)
    with progress_bar() as progress:
        demo = run_demo(seed, progress)
    result = demo.result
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


def _refuse_other_work(log: Path, seed: int) -> None:
    """The demo's result looks like any other of `learn`, so only its log shows that a folder is the demo's."""
    from bellfit.base.outputs import author_of, foreign_file, holds
    from bellfit.tables.table import table_bytes
    from bellfit.workflows.demo import demo_log

    record = log.with_name("result.json")
    author = author_of(record)
    if not log.is_file():
        if author:
            raise foreign_file(record, "demo", author)
        return
    seeds = {seed, loads(record.read_bytes()).get("seed", seed)} if author else {seed}
    if not any(holds(log, table_bytes(demo_log(earlier))) for earlier in seeds):
        raise foreign_file(log, "demo")
