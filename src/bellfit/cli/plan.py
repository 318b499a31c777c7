"""`bellfit plan`."""

import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from bellfit.base.errors import InputError
from bellfit.cli.output import Json, Seed, complain, print_json, progress_bar, say

_ENV = (
    "A Gymnasium id, module:function, or a built-in example: taxi, rainy-taxi, generic-taxi, grid, hashed, "
    "suboptimal, stochastic, two-actions."
)


class Method(StrEnum):
    delphi = "delphi"
    tensorplan = "tensorplan"


def command(
    env: Annotated[str, typer.Argument(metavar="ENV", help=_ENV)],
    features: Annotated[str | None, typer.Option(help="module:function, from (observation, step) to a vector.")] = None,
    expert: Annotated[
        str | None, typer.Option(help="module:function, from (observation, step) to an action; or ask, to answer here.")
    ] = None,
    method: Annotated[Method, typer.Option(help="TensorPlan needs no expert, but few actions.")] = Method.delphi,
    horizon: Annotated[
        int | None, typer.Option(min=1, help="Steps of an episode; by default ENV's time limit.")
    ] = None,
    gamma: Annotated[float | None, typer.Option(help="The discount; 1 by default.")] = None,
    bound: Annotated[float | None, typer.Option(help="At least the norm of the value's parameter; 100.")] = None,
    epsilon: Annotated[float, typer.Option(help="The loss to accept.")] = 0.1,
    deterministic: Annotated[
        bool | None, typer.Option("--deterministic/--stochastic", help="Whether each action has one outcome.")
    ] = None,
    stationary: Annotated[bool, typer.Option("--stationary", help="The expert and features ignore the step.")] = False,
    try_greedy: Annotated[bool, typer.Option("--try-greedy", help="Keep the greedy policy if it earns more.")] = False,
    max_queries: Annotated[int | None, typer.Option(min=0, help="The most questions to ask.")] = None,
    max_samples: Annotated[int, typer.Option(min=1, help="The most simulator steps to take.")] = 200_000_000,
    max_nodes: Annotated[int | None, typer.Option(min=1, help="Let TensorPlan try a large problem this far.")] = None,
    option: Annotated[list[str] | None, typer.Option(help="name=value for ENV's constructor. Repeatable.")] = None,
    show: Annotated[
        str | None, typer.Option(help="With ask: module:function, from (observation, step) to the text to show.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="A folder for plan.bellfit, result.json, report.html and answers.jsonl."),
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Match a costly expert with few questions, given a simulator and features."""
    import bellfit.instances.registry  # noqa: F401  It registers the ids that begin with bellfit/.
    from bellfit.base.outputs import check_outputs, save_outputs
    from bellfit.base.plain import plain, to_json
    from bellfit.base.progress import silent
    from bellfit.planning.delphi import delphi
    from bellfit.planning.tensorplan import tensorplan
    from bellfit.simulators.answers import AnswerBook, describe
    from bellfit.simulators.loading import source_digest, users_code, users_function
    from bellfit.workflows.plan import assemble

    asks = expert == "ask"
    if method == Method.tensorplan and (expert or max_queries is not None or try_greedy):
        raise InputError("TensorPlan uses no expert. Leave out --expert, --max-queries and --try-greedy.")
    if method == Method.delphi and max_nodes is not None:
        raise InputError("--max-nodes is for TensorPlan. Add --method tensorplan, or leave it out.")
    if asks and out is None:
        raise InputError("--expert ask needs --out DIR, where your answers are kept for the next run.")
    if show and not asks:
        raise InputError("--show is for a person's questions. Add --expert ask, or leave it out.")
    names = ("plan.bellfit", "result.json", "report.html")
    check_outputs("plan", out, names, [name.rpartition(":")[0] for name in (env, features, expert, show) if name])

    # Whatever the user's own code prints is not part of the answer.
    with redirect_stdout(sys.stderr), users_code(env), nullcontext(silent) if asks else progress_bar() as progress:
        settings = {"horizon": horizon, "gamma": gamma, "bound": bound, "deterministic": deterministic}
        problem = assemble(env, option or (), features, expert, settings | {"stationary": stationary or None})
        shared: dict[str, Any] = {
            "horizon": problem.horizon,
            "gamma": problem.gamma,
            "stationary": problem.stationary,
            "bound": problem.bound,
            "epsilon": epsilon,
            "max_samples": max_samples,
            "seed": seed,
            "progress": progress,
        }
        book = None
        if method == Method.tensorplan:
            plan = tensorplan(
                problem.env, problem.features, deterministic=problem.deterministic, max_nodes=max_nodes, **shared
            )
        else:
            shown = users_function(show, "--show") if show else lambda observation, _: describe(observation)[:2000]
            oracle = _person(problem.actions, shown) if asks else problem.expert
            if oracle is None:
                raise InputError("Give --expert module:function or --expert ask, or plan alone: --method tensorplan.")
            if out is not None:
                about = {name: shared[name] for name in ("horizon", "gamma")}
                about |= {"env": env, "options": sorted(option or ()), "expert": expert}
                about["source"] = source_digest(expert) if expert and not asks else None
                timeless = problem.stationary or problem.horizon is None
                oracle = book = AnswerBook(out / "answers.jsonl", about, oracle, problem.actions, timeless)
            shared |= {"deterministic": bool(problem.deterministic), "try_greedy": try_greedy}
            plan = delphi(problem.env, problem.features, oracle, max_queries=max_queries, **shared)
        curve = plan.learning_curve(problem.env, seed=seed, progress=progress) if out else []

    summary = {"env": env} | plan.summary() | {"expert_value": problem.expert_value}
    summary["new_answers"] = plan.expert_queries if book is None else book.new_answers
    summary["curve"] = [{"expert_queries": queries} | plain(value) for queries, value in curve if value.episodes > 1]
    if out is not None:
        from bellfit.report.plan import plan_page

        contents = (plan.to_bytes(), to_json(summary).encode(), plan_page(summary))
        save_outputs("plan", out, dict(zip(names, contents, strict=True)))
    if json:
        print_json(summary)
    else:
        _show(summary, out)


def _person(actions: range, shown: Callable[[Any, int], Any]) -> Callable[[Any, int], int]:
    def ask(observation: Any, step: int) -> int:
        say(f"\nStep {step}:\n{shown(observation, step)}")
        while True:
            print(f"Your action, {actions[0]} to {actions[-1]} (q to stop): ", end="", flush=True)
            line = sys.stdin.readline()
            if not line or line.strip().lower() == "q":
                raise InputError("Stopped. Your answers are saved: run the same command to go on.")
            try:
                return actions[actions.index(int(line))]
            except ValueError:
                complain(f'"{line.strip()[:40]}" is not an action.')

    return ask


def _show(summary: dict[str, Any], out: Path | None) -> None:
    value, rival = summary["value"], "the expert" if summary["method"] == "delphi" else "the best linear policy"
    say(f"Status: {summary['status']}")
    interval = f"95% interval {value['low']:.4g} to {value['high']:.4g}"
    say(f"Return: {value['estimate']:.4g} ({interval}, from {value['episodes']} fresh episodes)")
    if summary["loss_bound"] is not None:
        say(f"Loss against {rival}: at most {round(summary['loss_bound'], 9):.2g}")
    if summary["method"] == "delphi":
        reused = summary["expert_queries"] - summary["new_answers"]
        saved = f", {reused} of them answered in an earlier run" if reused else ""
        say(f"Expert queries: {summary['expert_queries']} for {summary['dimension']} features{saved}")
    say(f"Simulator samples: {summary['samples']:,}")
    for reason in summary["reasons"]:
        say(reason)
    if out is not None:
        say(f"The plan is {out / 'plan.bellfit'}, and the report is {out / 'report.html'}")
