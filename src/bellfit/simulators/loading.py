"""Environments and functions that are named on the command line."""

import hashlib
import importlib
import inspect
import json
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bellfit.base.errors import BellfitError, InputError

_PACKAGE = os.fspath(Path(__file__).parents[1]) + os.sep


def _import(name: str, what: str) -> Any:
    """Import a module by its name, looking in the working folder too, or by the path of its file."""
    folder = Path.cwd()
    if name.endswith(".py"):
        if not Path(name).is_file():
            raise InputError(f"{what}: there is no file {name}.")
        folder, name = Path(name).resolve().parent, Path(name).stem
    # First, as when Python runs a script, so that the module can import its neighbours.
    if os.fspath(folder) not in sys.path:
        sys.path.insert(0, os.fspath(folder))
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise InputError(
            f'{what}: importing "{name}" failed with {type(error).__name__}: {error}. '
            "Name a module that is installed or in the working folder, or give the path of a .py file."
        ) from error


def load_function(reference: str, what: str = "function") -> Callable[..., Any]:
    """Return the function that `module:function` or `path/file.py:function` names. `what` is for messages."""
    module, _, name = reference.rpartition(":")
    if not module or not name:
        raise InputError(f'{what}: "{reference}" does not name a function. Write module:function or file.py:function.')
    found = _import(module, what)
    for part in name.split("."):
        if not hasattr(found, part):
            raise InputError(f'{what}: {module} has no "{name}". Check the spelling.')
        found = getattr(found, part)
    if not callable(found):
        raise InputError(f"{what}: {reference} is a {type(found).__name__}, which cannot be called. Name a function.")
    return found


def users_function(reference: str, option: str) -> Callable[[Any, int], Any]:
    """Load a function whose failures say where they happened, with no traceback."""
    function = load_function(reference, option)

    def call(observation: Any, step: int) -> Any:
        try:
            return function(observation, step)
        except BellfitError:
            raise
        except Exception as error:
            raise InputError(
                f"{option} {reference} raised {type(error).__name__} on {observation!r:.80} at step {step}: {error}. "
                "It is called as function(observation, step)."
            ) from error

    return call


@contextmanager
def users_code(env: str) -> Iterator[None]:
    """Turn a failure inside the environment's own reset or step into a message. Any other failure is bellfit's."""
    try:
        yield
    except BellfitError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if not any(frame.name in ("reset", "step") and not frame.filename.startswith(_PACKAGE) for frame in frames):
            raise
        raise InputError(
            f"{env} raised {type(error).__name__} at {frames[-1].filename}, line {frames[-1].lineno}: {error}. "
            "Mend the environment, or check that --horizon is not past its last step."
        ) from error


def source_digest(reference: str) -> str | None:
    """Return a checksum of the file that defines a function, since an edit to it can change the answers."""
    file = getattr(inspect.getmodule(load_function(reference)), "__file__", None)
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:24] if file else None


def _keywords(options: Sequence[str]) -> dict[str, Any]:
    keywords = {}
    for option in options:
        name, equals, text = option.partition("=")
        if not equals or not name.isidentifier():
            raise InputError(f'The option "{option}" is not of the form name=value, such as is_slippery=false.')
        try:
            keywords[name] = json.loads(text.lower() if text in ("True", "False") else text)
        except json.JSONDecodeError:
            keywords[name] = text
    return keywords


def make_environment(reference: str, options: Sequence[str] = ()) -> Any:
    """Make the environment that ENV names: a Gymnasium id, `module:Id-v0`, or `module:function` to be called.

    Each option is `name=value`, and goes to the constructor. A value is read as JSON, or else as text.
    """
    import gymnasium

    keywords = _keywords(options)
    module, _, name = reference.rpartition(":")
    is_function = bool(module) and all(part.isidentifier() for part in name.split("."))
    if module and not is_function:
        _import(module, "ENV")  # Importing it registers the id.
    function = load_function(reference, "ENV") if is_function else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # The error below says the same.
            return function(**keywords) if function else gymnasium.make(name, **keywords)
    except Exception as error:
        raise InputError(
            f'Cannot make the environment "{reference}": {str(error).rstrip(".")}. '
            "Give a Gymnasium id, or module:function for a function that returns an environment."
        ) from error
