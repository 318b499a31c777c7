"""`bellfit diagnose`."""

from pathlib import Path
from typing import Annotated

import typer

from bellfit.base.errors import InputError
from bellfit.cli.answer import Gamma, command_line, say_list, say_wrapped, say_written
from bellfit.cli.evaluate import ActionColumn, PolicyFile, ProbsPrefix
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
    gamma: Gamma = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Check what a log can support, and what data would help most.

    Two of the answers are about a policy. Unless you name one, it is the one that `learn` finds.
    """
    if sum(form is not None for form in (policy, target_action, target_probs)) > 1:
        raise InputError("Name the policy in at most one way: --policy, --target-action or --target-probs.")
    from bellfit.base.outputs import check_outputs
    from bellfit.policies.file import load_policy
    from bellfit.workflows.diagnose import FILES, diagnose
    from bellfit.workflows.evaluate import named_policy

    check_outputs("diagnose", out, FILES, [read.path, policy])
    with progress_bar() as progress:
        progress("reading", 0, 1)
        forms = (policy and load_policy(policy), target_action, target_probs)
        targets = [named_policy(*forms)] if any(form is not None for form in forms) else []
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
    say_wrapped(f"{diagnosis.result.summary} Verdict: {diagnosis.result.verdict}.")
    say_list(diagnosis.result.log.notes)
    say_written(written)
