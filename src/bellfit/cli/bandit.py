"""`bellfit bandit`."""

from pathlib import Path
from typing import Annotated

import typer

from bellfit.cli.output import Json, Seed, print_json, print_table, progress_bar, say


def command(
    reservoir: Annotated[
        str,
        typer.Argument(
            metavar="RESERVOIR",
            help="uniform, beta:A,B, means such as 0.2,0.8, means with weights such as 0:0.9,1:0.1, "
            "or a table with the columns mean and weight.",
        ),
    ],
    pulls: Annotated[int, typer.Option(help="The pulls of one run.")] = 1000,
    runs: Annotated[int, typer.Option(help="Runs of each learner, each on a fresh draw of arms.")] = 200,
    learners: Annotated[str | None, typer.Option(help="Names such as moss,greedy. All by default.")] = None,
    arms: Annotated[int | None, typer.Option(help="How many arms to try. By default the root of the pulls.")] = None,
    tail: Annotated[float, typer.Option(help="B, where a share x^B of the arms lies within x of the best.")] = 1.0,
    finite: Annotated[bool, typer.Option("--finite", help="The means are all the arms, in an unknown order.")] = False,
    noiseless: Annotated[bool, typer.Option("--noiseless", help="An arm pays its mean, and not 0 or 1.")] = False,
    out: Annotated[Path | None, typer.Option(help="A folder for result.json and report.html.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Compare many-armed bandit learners by classical and relaxed regret."""
    from bellfit.bandits.learners import LEARNERS
    from bellfit.bandits.read import read_source
    from bellfit.bandits.regret import compare_learners
    from bellfit.base.outputs import check_outputs, save_outputs
    from bellfit.base.plain import plain, to_json
    from bellfit.report.bandit import HEADER, adversary_sentence, comparison_page, comparison_rows

    source = read_source(reservoir, finite=finite, noiseless=noiseless)
    check_outputs("bandit", out, ("result.json", "report.html"), [reservoir])
    names = list(LEARNERS if learners is None else dict.fromkeys(name.strip().lower() for name in learners.split(",")))
    with progress_bar() as progress:
        found = compare_learners(
            source, names, pulls=pulls, runs=runs, arms=arms, tail=tail, seed=seed, progress=progress
        )
    summary = {"reservoir": reservoir} | plain(found)
    files = []
    if out is not None:
        contents = {"result.json": to_json(summary).encode(), "report.html": comparison_page(summary)}
        files = save_outputs("bandit", out, contents)
    if json:
        print_json(summary)
        return
    say(adversary_sentence(summary) + "\n")
    print_table(HEADER, comparison_rows(summary))
    if files:
        say(f"\nThe report is {files[1]}")
