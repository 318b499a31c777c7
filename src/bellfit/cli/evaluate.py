"""`bellfit evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bellfit.base.errors import InputError
from bellfit.cli.answer import Gamma, Level, deliver
from bellfit.cli.log_options import LogReader, with_log_options
from bellfit.cli.output import Cluster, Json, Seed, progress_bar
from bellfit.workflows.methods import ESTIMATORS

PolicyFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A policy.bellfit that `learn` wrote.")]
ActionColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="Holds the action that the policy takes.")]
ProbsPrefix = Annotated[
    str | None, typer.Option(metavar="PREFIX", help="Columns <PREFIX><action> hold the policy's probabilities.")
]


@with_log_options
def command(
    read: LogReader,
    policy: PolicyFile = None,
    target_action: ActionColumn = None,
    target_probs: ProbsPrefix = None,
    gamma: Gamma = None,
    estimator: Annotated[str, typer.Option(metavar="|".join(ESTIMATORS), help="How to estimate the value.")] = "auto",
    level: Level = 0.95,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="A folder for result.json and report.html.")
    ] = None,
    seed: Seed = 0,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Say what a policy is worth, from a log of other decisions."""
    if sum(form is not None for form in (policy, target_action, target_probs)) != 1:
        raise InputError("Name the policy in exactly one way: --policy, --target-action or --target-probs.")
    from bellfit.base.outputs import check_outputs
    from bellfit.policies.file import load_policy
    from bellfit.workflows.evaluate import evaluate, named_policy
    from bellfit.workflows.result import FILES

    check_outputs("evaluate", out, FILES[1:], [read.path, policy])
    with progress_bar() as progress:
        progress("reading", 0, 1)
        target = named_policy(policy and load_policy(policy), target_action, target_probs)
        options: dict[str, Any] = {"gamma": gamma, "estimator": estimator, "level": level, "seed": seed}
        result = evaluate(read([target]), target, **options, cluster=cluster, progress=progress)
    deliver(result, out, json)
