"""`bellfit diagnose`."""

from pathlib import Path
from typing import Annotated

import typer

from bellfit.base.errors import InputError
from bellfit.cli.answer import Gamma, command_line, say_list, say_wrapped, say_written
from bellfit.cli.evaluate import (
    WAYS,
    ActionColumn,
    AlwaysLabel,
    PolicyFile,
    ProbsPrefix,
    RuleText,
    ScaleBy,
    ShiftBy,
    given_policies,
)
from bellfit.cli.log_options import LogReader, with_log_options
from bellfit.cli.output import Json, Seed, print_json, progress_bar, say


@with_log_options
def command(
    read: LogReader,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="A folder for diagnosis.json and diagnosis.html."),
    ] = None,
    policy: PolicyFile = None,
    target_action: ActionColumn = None,
    target_probs: ProbsPrefix = None,
    always: AlwaysLabel = None,
    rule: RuleText = None,
    shift: ShiftBy = None,
    scale: ScaleBy = None,
    gamma: Gamma = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Check what a log can support, and what data would help most.

    Most of the answers are about a policy. Unless you name one, it is the one that `learn` finds.
    """
    forms = (policy, target_action, target_probs, always, rule, shift, scale)
    if sum(form is not None for form in forms) > 1:
        raise InputError(f"Name the policy in at most one way: {WAYS}.")
    from bellfit.base.outputs import check_outputs
    from bellfit.workflows.diagnose import FILES, diagnose

    check_outputs("diagnose", out, FILES, [read.path, policy])
    with progress_bar() as progress:
        progress("reading", 0, 1)
        targets = given_policies(*forms)
        diagnosis = diagnose(read(targets), *targets, gamma=gamma, seed=seed, progress=progress)
    written = [] if out is None else diagnosis.save(out, command=command_line())
    if json:
        print_json(diagnosis.to_dict())
        return
    say(diagnosis.summary)
    for finding in diagnosis.findings:
        say(f"\n{finding.question}" + ("" if finding.status == "advice" else f" [{finding.status}]"))
        say_list(finding.sentences)
    say()
    say_wrapped(f"{diagnosis.result.summary} Strength of the evidence: {diagnosis.result.verdict}.")
    say_list(diagnosis.result.log.notes)
    say_written(written)
