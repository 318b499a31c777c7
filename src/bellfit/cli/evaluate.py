"""`bellfit evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bellfit.base.errors import InputError
from bellfit.cli.answer import Gamma, deliver
from bellfit.cli.log_options import LogReader, with_log_options
from bellfit.cli.output import Cluster, Json, Seed, progress_bar

if TYPE_CHECKING:
    from bellfit.logs.log import Log
    from bellfit.policies.policy import Policy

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
    from bellfit.workflows.learning import evaluate
    from bellfit.workflows.result import FILES

    check_outputs("evaluate", out, FILES[1:], [read.path, policy])
    with progress_bar() as progress:
        progress("reading", 0, 1)
        loaded = None if policy is None else load_policy(policy)
        log = read_for_policy(read, loaded, target_action, target_probs)
        result = evaluate(
            log,
            loaded,
            target_action=target_action,
            target_probs=target_probs,
            gamma=gamma,
            seed=seed,
            cluster=cluster,
            progress=progress,
        )
    deliver(result, out, json)


def read_for_policy(read: LogReader, policy: "Policy | None", column: str | None, prefix: str | None) -> "Log":
    """Read the log with the target's columns out of the state, and with a saved policy's codes read as codes."""
    from bellfit.logs.read import is_minari
    from bellfit.tables.chunks import first_rows, open_table
    from bellfit.tables.table import listed, shown

    if is_minari(read.path):
        return read([])
    roles = ("episode", "step", "action", "reward", "terminated", "truncated", "propensity", "group")
    header = [getattr(read, role) or role for role in roles]
    table = first_rows(source := open_table(read.path, header, read.sheet))
    targets, codes = [], []
    if column is not None:
        targets = [table.require(column, "Correct the name given to --target-action.")]
    if prefix is not None:
        taken = {table.find(name) for name in header}
        targets = [name for name in table.prefixed(prefix).values() if name not in taken]
        if not targets or not prefix.strip():
            raise InputError(
                f"{table.name} has no column that begins with {shown(prefix)}, only {listed(table.frame.columns)}. "
                "Add one an action, or correct --target-probs."
            )
    if policy is not None:
        schema = policy.schema
        if schema.clock is not None and read.horizon is None:
            raise InputError("This policy was learned with a horizon, and counts the steps. Give the same --horizon.")
        for index, one in enumerate(schema.columns):
            if one.kind != "constant" and index != schema.clock:
                table.require(one.name, "The policy decides by it. Add it, or rename the column that holds it.")
        codes = [one.name for one in schema.columns if one.categories and not isinstance(one.categories[0], str)]
    return replace(read, path=source, categorical=[*(read.categorical or ()), *codes])(targets)  # type: ignore[arg-type]
