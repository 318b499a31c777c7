"""The `bellfit` command."""

import atexit
import gc
import importlib
import io
import os
import sys
from typing import Annotated

import typer

import bellfit
from bellfit.base.errors import BellfitError
from bellfit.cli.help_sections import SectionedCommand
from bellfit.cli.interrupt import prompt_interrupts
from bellfit.cli.output import complain, say

# Each module has a function `command`, and imports what is heavy inside it so that --help is instant.
COMMANDS = (
    *("learn", "evaluate", "compare", "act", "diagnose"),
    *("solve", "plan", "explore", "bandit", "reproduce", "demo"),
)

app = typer.Typer(
    help="Learn a better policy from a table of past decisions, and find out when to believe it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"bellfit {bellfit.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


for name in COMMANDS:
    app.command(name, cls=SectionedCommand)(importlib.import_module(f"bellfit.cli.{name}").command)


def run() -> None:
    """Run a command. Bad input and a failing machine exit with 2 and a message, and no traceback."""
    # Imports make many objects and little garbage. Searching them again and again would take a third of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal may lack a label's letters.
    try:
        with prompt_interrupts():
            try:
                app(windows_expand_args=False)  # A glob names one table, and is expanded when that is read.
            finally:
                sys.stdout.flush()
    except BellfitError as error:
        complain(str(error))
    except MemoryError:
        complain("There is not enough memory for this. Give it fewer rows, columns or states, or use a larger machine.")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would try the unwritten output again at exit.
        if isinstance(error, BrokenPipeError):  # The reader has seen enough, as `head` does.
            sys.exit(1)
        complain(f"{error}. Check that the disk has space, and that you may read and write there.")
    sys.exit(2)
