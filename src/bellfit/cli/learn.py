"""`bellfit learn`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from bellfit.cli.answer import Baseline, By, Confounding, Gamma, Level, deliver
from bellfit.cli.limits import Limits, Shares, named_numbers
from bellfit.cli.log_options import LogReader, with_log_options
from bellfit.cli.output import Cluster, Json, Seed, progress_bar
from bellfit.workflows.methods import METHODS


@with_log_options
def command(
    read: LogReader,
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", file_okay=False, help="A folder for policy.bellfit, result.json and report.html."),
    ],
    gamma: Gamma = None,
    method: Annotated[str, typer.Option(metavar="|".join(METHODS), help="The kind of function to fit.")] = "auto",
    depth: Annotated[int | None, typer.Option(metavar="D", help="How many tests a tree may ask in a row.")] = None,
    no_history: Annotated[
        bool, typer.Option("--no-history", help="Keep the policy to each row alone, without the rows before it.")
    ] = False,
    limit: Limits = None,
    share: Shares = None,
    baseline: Baseline = None,
    confounding: Confounding = 1.0,
    by: By = None,
    level: Level = 0.95,
    seed: Seed = 0,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Learn a better policy from a log, and say what it is worth."""
    from bellfit.base.outputs import check_outputs
    from bellfit.workflows.analysis import as_baseline
    from bellfit.workflows.learn import learn
    from bellfit.workflows.result import FILES

    limits = named_numbers("--limit", limit)
    shares = named_numbers("--share", share)
    read = replace(read, outcomes=[*(read.outcomes or ()), *limits] or None)
    check_outputs("learn", out, FILES, [read.path])
    with progress_bar() as progress:
        progress("reading", 0, 1)
        other = as_baseline(baseline)
        log = read(filter(None, [other]))
        options: dict[str, Any] = {"gamma": gamma, "method": method, "level": level, "seed": seed}
        options |= {"depth": depth, "history": not no_history, "confounding": confounding, "by": by}
        options |= {"limits": limits, "shares": shares}
        result = learn(log, baseline=other, **options, cluster=cluster, progress=progress)
    deliver(result, out, json)
