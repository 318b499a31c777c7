"""`bellfit compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bellfit.base.errors import InputError
from bellfit.cli.answer import (
    By,
    Confounding,
    Estimator,
    Gamma,
    Level,
    ResultFolder,
    command_line,
    say_list,
    say_wrapped,
    say_written,
    show_log,
    show_outcomes,
    show_subgroups,
)
from bellfit.cli.log_options import LogReader, with_log_options
from bellfit.cli.output import Cluster, Json, Seed, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from bellfit.workflows.compare import Comparison

_MAX_NAME = 16


@with_log_options
def command(
    read: LogReader,
    policy: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A policy.bellfit. Repeat it.")] = None,
    always: Annotated[list[str] | None, typer.Option(metavar="LABEL", help="One action throughout. Repeat it.")] = None,
    rule: Annotated[list[str] | None, typer.Option(metavar="SQL", help="An SQL expression. Repeat it.")] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="One of the policies, as you gave it. Default: the logged behaviour."),
    ] = None,
    gamma: Gamma = None,
    estimator: Estimator = "auto",
    level: Level = 0.95,
    confounding: Confounding = 1.0,
    by: By = None,
    out: ResultFolder = None,
    seed: Seed = 0,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Score several policies on one log, with limits that hold together."""
    if not (policy or always or rule):
        raise InputError("Name the policies with --policy, --always and --rule, each as often as you like.")
    from bellfit.base.outputs import check_outputs
    from bellfit.policies.file import load_policy
    from bellfit.policies.rules import Always, Rule
    from bellfit.workflows.analysis import as_baseline
    from bellfit.workflows.compare import compare
    from bellfit.workflows.result import FILES

    check_outputs("compare", out, FILES[1:], [read.path, *(policy or ())])
    with progress_bar() as progress:
        progress("reading", 0, 1)
        policies: dict[str, Any] = {str(path): load_policy(path) for path in policy or ()}
        policies |= {label: Always(label) for label in always or ()}
        policies |= {sql: Rule(sql) for sql in rule or ()}
        other = None if baseline in policies else as_baseline(baseline)
        log = read([*policies.values(), *filter(None, [other])])
        options: dict[str, Any] = {"gamma": gamma, "estimator": estimator, "level": level, "seed": seed}
        options |= {"confounding": confounding, "by": by}
        comparison = compare(log, policies, baseline=other or baseline, **options, cluster=cluster, progress=progress)
    written = [] if out is None else comparison.save(out, command=command_line())
    if json:
        print_json(comparison.to_dict())
        return
    _show(comparison)
    say_written(written)


def _show(comparison: "Comparison") -> None:
    first = comparison.first
    say_wrapped(comparison.summary)
    say()
    header = ["", first.names.reward, "improvement", "advice", "evidence"]
    # A long name would crowd the numbers out.
    short = {name: name if len(name) <= _MAX_NAME else f"policy {place}" for place, name in enumerate(comparison, 1)}
    print_table(header, [list((row | {"name": short[row["name"]]}).values()) for row in comparison.rows()])
    say_list(f"{own} is {name}" for name, own in short.items() if own != name)
    say(f"\nThe {100 * first.level:g}% intervals of the improvements hold together.")
    say_list(
        f"{short[name]}: {sentence}"
        for name, result in comparison.items()
        for sentence in result.reasons + result.advice
    )
    for name, result in comparison.items():
        show_outcomes(result, name)
        show_subgroups(result, name)
    show_log(first)
