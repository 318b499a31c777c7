"""`bellfit evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from bellfit.base.errors import InputError
from bellfit.cli.answer import Baseline, By, Confounding, Estimator, Gamma, Level, ResultFolder, deliver
from bellfit.cli.log_options import LogReader, with_log_options
from bellfit.cli.output import Cluster, Json, Seed, progress_bar

WAYS = "--policy, --target-action, --target-probs, --always, --rule, --shift or --scale"

PolicyFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A policy.bellfit that `learn` wrote.")]
ActionColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="Holds the action that the policy takes.")]
ProbsPrefix = Annotated[
    str | None, typer.Option(metavar="PREFIX", help="Columns <PREFIX><action> hold the policy's probabilities.")
]
AlwaysLabel = Annotated[str | None, typer.Option(metavar="LABEL", help="The policy takes this action throughout.")]
RuleText = Annotated[
    str | None, typer.Option(metavar="SQL", help="The policy's action, as an SQL expression of the state columns.")
]
ShiftBy = Annotated[float | None, typer.Option(metavar="X", help="The policy adds this to every logged amount.")]
ScaleBy = Annotated[float | None, typer.Option(metavar="X", help="The policy multiplies every logged amount by this.")]


def given_policies(*given: Any) -> list[Any]:
    """Return a policy for each of the options that is given. They come in the order of WAYS."""
    from bellfit.policies.file import load_policy
    from bellfit.policies.modifications import Scale, Shift
    from bellfit.policies.rules import Always, Rule
    from bellfit.policies.targets import TargetAction, TargetProbs

    forms: list[Any] = [load_policy, TargetAction, TargetProbs, Always, Rule, Shift, Scale]
    return [make(one) for make, one in zip(forms, given, strict=True) if one is not None]


@with_log_options
def command(
    read: LogReader,
    policy: PolicyFile = None,
    target_action: ActionColumn = None,
    target_probs: ProbsPrefix = None,
    always: AlwaysLabel = None,
    rule: RuleText = None,
    shift: ShiftBy = None,
    scale: ScaleBy = None,
    baseline: Baseline = None,
    gamma: Gamma = None,
    estimator: Estimator = "auto",
    level: Level = 0.95,
    confounding: Confounding = 1.0,
    by: By = None,
    placebo: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Was fixed before the action, and is kept out of the state.")
    ] = None,
    out: ResultFolder = None,
    seed: Seed = 0,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Say what a policy is worth, from a log of other decisions."""
    forms = (policy, target_action, target_probs, always, rule, shift, scale)
    if sum(form is not None for form in forms) != 1:
        raise InputError(f"Name the policy in exactly one way: {WAYS}.")
    from bellfit.base.outputs import check_outputs
    from bellfit.workflows.analysis import as_baseline
    from bellfit.workflows.evaluate import evaluate
    from bellfit.workflows.result import FILES

    check_outputs("evaluate", out, FILES[1:], [read.path, policy])
    with progress_bar() as progress:
        progress("reading", 0, 1)
        (target,) = given_policies(*forms)
        other = as_baseline(baseline)
        read = read if placebo is None else replace(read, ignore=[*(read.ignore or ()), placebo])
        log = read([target, *filter(None, [other])])
        options: dict[str, Any] = {"gamma": gamma, "estimator": estimator, "level": level, "seed": seed}
        options |= {"confounding": confounding, "by": by, "placebo": placebo}
        result = evaluate(log, target, baseline=other, **options, cluster=cluster, progress=progress)
    deliver(result, out, json)
