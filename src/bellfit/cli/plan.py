"""`bellfit plan`."""

import dataclasses
import sys
from contextlib import nullcontext, redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bellfit.base.errors import InputError
from bellfit.cli.output import Json, Seed, print_json, progress_bar, say

if TYPE_CHECKING:
    from bellfit.workflows.plan import Problem

_ENV = (
    "A Gymnasium id, module:function, or a built-in example: taxi, rainy-taxi, generic-taxi, grid, hashed, "
    "suboptimal, stochastic, two-actions."
)
_PERSON_CHECKS = 100
_IMAGE = "question.png"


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
    max_check_queries: Annotated[
        int | None, typer.Option(min=0, help=f"A budget apart for watching the expert play; {_PERSON_CHECKS} with ask.")
    ] = None,
    max_samples: Annotated[int, typer.Option(min=1, help="The most simulator steps to take.")] = 200_000_000,
    max_nodes: Annotated[int | None, typer.Option(min=1, help="Let TensorPlan try a large problem this far.")] = None,
    option: Annotated[list[str] | None, typer.Option(help="name=value for ENV's constructor. Repeatable.")] = None,
    show: Annotated[
        str | None, typer.Option(help="With ask: module:function, from (observation, step) to the text to show.")
    ] = None,
    actions: Annotated[str | None, typer.Option(help="With ask: the actions' names, such as wait,order.")] = None,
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
    from bellfit.simulators.answers import AnswerBook
    from bellfit.simulators.loading import source_digest, users_code
    from bellfit.workflows.plan import assemble

    asks = expert == "ask"
    if method == Method.tensorplan and (
        expert or max_queries is not None or max_check_queries is not None or try_greedy
    ):
        raise InputError("TensorPlan uses no expert. Leave out --expert, the budgets of queries and --try-greedy.")
    if method == Method.delphi and max_nodes is not None:
        raise InputError("--max-nodes is for TensorPlan. Add --method tensorplan, or leave it out.")
    if asks and out is None:
        raise InputError("--expert ask needs --out DIR, where your answers are kept for the next run.")
    if (show or actions) and not asks:
        raise InputError("--show and --actions are for a person's questions. Add --expert ask, or leave them out.")
    if asks and max_queries is None and max_check_queries is None:
        max_check_queries = _PERSON_CHECKS
    names = ("plan.bellfit", "result.json", "report.html")
    sources = [name.rpartition(":")[0] for name in (env, features, expert, show) if name]
    check_outputs("plan", out, names, sources)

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
            if asks and out is not None:
                problem = _with_person(problem, show, actions, out)
            oracle = problem.expert
            if oracle is None:
                raise InputError("Give --expert module:function or --expert ask, or plan alone: --method tensorplan.")
            if out is not None:
                about = {name: shared[name] for name in ("horizon", "gamma")}
                about |= {"env": env, "options": sorted(option or ()), "expert": expert}
                about["source"] = source_digest(expert) if expert and not asks else None
                timeless = problem.stationary or problem.horizon is None
                oracle = book = AnswerBook(out / "answers.jsonl", about, oracle, problem.actions, timeless)
            shared |= {"deterministic": bool(problem.deterministic), "try_greedy": try_greedy}
            shared |= {"max_queries": max_queries, "max_check_queries": max_check_queries}
            plan = delphi(problem.env, problem.features, oracle, **shared)
        curve = plan.learning_curve(problem.env, seed=seed, progress=progress) if out else []

    summary = {"env": env} | plan.summary() | {"expert_value": problem.expert_value}
    summary["new_answers"] = plan.expert_queries + plan.check_queries if book is None else book.new_answers
    summary["curve"] = [{"expert_queries": queries} | plain(value) for queries, value in curve if value.episodes > 1]
    if out is not None:
        from bellfit.report.plan import plan_page

        contents = (plan.to_bytes(), to_json(summary).encode(), plan_page(summary))
        save_outputs("plan", out, dict(zip(names, contents, strict=True)))
    if json:
        print_json(summary)
    else:
        _show(summary, out)


def _with_person(problem: "Problem", show: str | None, actions: str | None, out: Path) -> "Problem":
    """The planner asks while its simulator is in the state in question, so that simulator draws it."""
    from bellfit.cli.person import Person
    from bellfit.simulators.gym import GymSimulator
    from bellfit.simulators.loading import users_function

    env = GymSimulator(problem.env) if hasattr(problem.env, "action_space") else problem.env
    draw = env.render if isinstance(env, GymSimulator) else lambda: None
    shown = users_function(show, "--show") if show else lambda observation, step: draw()
    names = [name.strip() for name in actions.split(",")] if actions else getattr(env, "action_names", None)
    return dataclasses.replace(problem, env=env, expert=Person(problem.actions, names, shown, out / _IMAGE))


def _show(summary: dict[str, Any], out: Path | None) -> None:
    from bellfit.report.plan import plan_sentences

    say(f"Status: {summary['status']}")
    say(f"Return: {_measured(summary['value'], 'fresh')}")
    if summary["expert_return"] is not None:
        say(f"The expert's return: {_measured(summary['expert_return'], 'watched')}")
    if summary["loss_bound"] is not None:
        rival = "the expert" if summary["method"] == "delphi" else "the best linear policy"
        say(f"Loss against {rival}: at most {round(summary['loss_bound'], 9):.2g}")
    if summary["method"] == "delphi":
        reused = summary["expert_queries"] + summary["check_queries"] - summary["new_answers"]
        checks = f", and {summary['check_queries']:,} more to check the plan"
        saved = f" ({reused:,} answered in an earlier run)" if reused else ""
        say(f"Expert queries: {summary['expert_queries']} for {summary['dimension']} features{checks}{saved}")
    say(f"Simulator samples: {summary['samples']:,}")
    for sentence in plan_sentences(summary):
        say(sentence)
    if out is not None:
        say(f"The plan is {out / 'plan.bellfit'}, and the report is {out / 'report.html'}")


def _measured(value: dict[str, Any], kind: str) -> str:
    if value["episodes"] == 1:
        return f"{value['estimate']:.4g} (from one {kind} episode)"
    interval = f"95% interval {value['low']:.4g} to {value['high']:.4g}"
    return f"{value['estimate']:.4g} ({interval}, from {value['episodes']} {kind} episodes)"
