"""The `bellfit` command."""

import importlib
import sys

import typer

from bellfit.base.errors import BellfitError
from bellfit.cli.output import complain

# Each module has a function `command`, and imports what is heavy inside it so that --help is instant.
COMMANDS = ("learn", "evaluate", "act", "diagnose", "solve", "plan", "explore", "bandit", "reproduce", "demo")

app = typer.Typer(
    help="Reinforcement learning that says when to believe it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
for name in COMMANDS:
    app.command(name)(importlib.import_module(f"bellfit.cli.{name}").command)


def run() -> None:
    """Run a command. Bad input exits with 2 and a message, and no traceback."""
    try:
        app()
    except BellfitError as error:
        complain(str(error))
        sys.exit(2)
