"""`bellfit explore`."""

import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from bellfit.cli.interrupt import spare_first_interrupt
from bellfit.cli.output import Json, Seed, print_json, progress_bar, say


def command(
    env: Annotated[str, typer.Argument(metavar="ENV", help="A Gymnasium id, or module:function that makes one.")],
    episodes: Annotated[int, typer.Option(help="In all. The last tenth, up to 500, test the final policy.")] = 2000,
    seconds: Annotated[float | None, typer.Option(help="Stop sooner once this time is up, as Ctrl-C does.")] = None,
    horizon: Annotated[
        int | None, typer.Option(help="The most steps of an episode. By default the time limit.")
    ] = None,
    method: Annotated[
        str, typer.Option(help="auto, ucbvi, q-lambda, lsvi-ucb, rlsvi, epsilon-greedy, dqn or brm.")
    ] = "auto",
    features: Annotated[str | None, typer.Option(help="module:function, from (observation, step) to a vector.")] = None,
    option: Annotated[list[str] | None, typer.Option(help="name=value for the environment. May be repeated.")] = None,
    optimum: Annotated[float | None, typer.Option(help="The best expected return, for the regret.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the policy, the log and the report.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn a policy by playing an environment that is hard to explore."""
    import bellfit.instances.registry  # noqa: F401  It registers the ids that begin with bellfit/.
    from bellfit.base.outputs import check_outputs
    from bellfit.report.explore import exploration_sentences
    from bellfit.simulators.loading import make_environment, users_code, users_function
    from bellfit.workflows.explore import FILES, explore

    check_outputs("explore", out, FILES)
    spare_first_interrupt()
    # What the user's code prints is not the answer.
    with redirect_stdout(sys.stderr), users_code(env), progress_bar() as progress:
        world = make_environment(env, option or ())
        function = None if features is None else users_function(features, "--features")
        run = explore(
            world,
            horizon=horizon,
            episodes=episodes,
            seconds=seconds,
            method=method,
            features=function,
            optimum=optimum,
            seed=seed,
            progress=progress,
        )
    if out is not None:
        run.save(out)
    if json:
        print_json(run.summary())
    else:
        say("\n".join(exploration_sentences(run.summary())))
        say("Nothing was saved: give --out for that." if out is None else f"Saved in {out}: {', '.join(FILES)}")
    if run.stopped_by == "interrupt":
        raise typer.Exit(128 + signal.SIGINT)
