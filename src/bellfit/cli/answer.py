"""What the commands that give a value have in common: their options, and how they show a result."""

import shlex
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bellfit.cli.output import print_json, print_table, say
from bellfit.workflows.methods import ESTIMATORS

if TYPE_CHECKING:
    from bellfit.workflows.result import Result

Gamma = Annotated[
    float | None,
    typer.Option(help="How much a reward one row, or one --per, later counts. Default: 0.99, or 1 with --horizon."),
]

Level = Annotated[float, typer.Option(metavar="P", help="How often an interval is to hold the true value.")]
Estimator = Annotated[str, typer.Option(metavar="|".join(ESTIMATORS), help="How to estimate the value.")]
Baseline = Annotated[
    str | None,
    typer.Option(metavar="LABEL|FILE", help="One action, or a policy.bellfit, to beat. Default: the logged behaviour."),
]
Confounding = Annotated[
    float, typer.Option(metavar="L", help="Allow for a hidden cause that changes an action's odds up to L times.")
]
ResultFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", file_okay=False, help="A folder for result.json and report.html.")
]
By = Annotated[str | None, typer.Option(metavar="COLUMN", help="Give the gain in each subgroup of this column.")]

_LINE = 100
_MAX_COLUMNS = 12


def command_line() -> str:
    """Return the running command, without what only says where its answer goes."""
    words, kept = iter(sys.argv[1:]), ["bellfit"]
    for word in words:
        if word == "--out":
            next(words, None)
        elif word != "--json" and not word.startswith("--out="):
            kept.append(word)
    return shlex.join([*kept, "--out", "out"]).encode(errors="replace").decode()  # A path may be any bytes.


def deliver(result: "Result", out: Path | None, json: bool) -> None:
    """Save the result if there is a folder for it, and print it."""
    written = [] if out is None else result.save(out, command=command_line())
    if json:
        print_json(result.to_dict())
    else:
        show_result(result, written)


def show_result(result: "Result", written: Sequence[Path], truth: Mapping[str, float] | None = None) -> None:
    """Print the answer. `truth` has a true value for each of the three intervals, by its name."""
    say_wrapped(result.headline)
    say_wrapped(result.summary)
    if result.value.estimate is not None or result.logged_value.estimate is not None:
        rows = [
            [row["title"], row["estimate"], row["range"], *([f"{truth[row['name']]:.1f}"] if truth else [])]
            for row in result.interval_rows()
        ]
        say()
        header = [result.names.reward, "estimate", f"{100 * result.level:g}% interval"]
        print_table(header + ["true value"] * bool(truth), rows)
    if result.limits:
        say()
        header = ["limit on", "at most", "policy", "baseline", "holds"]
        print_table(header, [[cell.replace("`", "") for cell in row] for row in result.limit_rows()])
    show_outcomes(result)
    say(f"\nStrength of the evidence: {result.verdict}")
    say_list(result.reasons)
    if result.advice:
        say()
    for sentence in result.advice:
        say_wrapped(sentence)
    if known := [list(row.values()) for row in result.constant_rows() if row["value"] != "unknown"]:
        print_table(["always", result.names.reward, "improvement"], known)
    show_subgroups(result)
    show_log(result)
    say_written(written)


def show_outcomes(result: "Result", title: str = "") -> None:
    if result.on_per_step:
        say(title and f"\n{title}")
        say_wrapped(result.on_per_step)
    if rows := result.outcome_rows():
        say(title and f"\n{title}")
        print_table(["outcome", "policy", "baseline", "difference"], rows)


def show_subgroups(result: "Result", title: str = "") -> None:
    if rows := result.subgroup_rows():
        say(title and f"\n{title}")
        print_table([str(result.by), "share", result.names.reward, "improvement"], rows)


def show_log(result: "Result") -> None:
    log, scored = result.log, result.scored_episodes
    names, more = log.state_columns[:_MAX_COLUMNS], len(log.state_columns) - _MAX_COLUMNS
    some = f". {scored:,} of the episodes were scored." if scored < log.episodes else ""
    say(f"\nLog: {log.transitions:,} decisions in {log.episodes:,} episodes{some}")
    say_wrapped(f"State columns: {', '.join(names)}" + (f" and {more:,} more" if more > 0 else ""))
    if result.history_columns:
        say_wrapped(f"From each episode's earlier rows: {', '.join(result.history_columns)}")
    if result.adjusting_columns:
        say_wrapped(f"Adjusting columns, which the policy never sees: {', '.join(result.adjusting_columns)}")
    per = f" per {result.names.per}" if result.names.per else ""
    say(f"Discount: {result.gamma:g}{per}" + (f". Method: {result.method}" if result.method else ""))
    say_list(log.notes)


def say_wrapped(text: str, first: str = "") -> None:
    indents = {"initial_indent": first, "subsequent_indent": " " * len(first)}
    say(textwrap.fill(text, _LINE, break_long_words=False, break_on_hyphens=False, **indents))  # type: ignore[arg-type]


def say_list(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        say_wrapped(sentence, "  - ")


def say_written(paths: Sequence[Path]) -> None:
    if paths:
        say("\nWrote " + "\n      ".join(map(str, paths)))
