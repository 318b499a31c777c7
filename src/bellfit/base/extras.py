"""Importing what an optional extra installs."""

import importlib
from types import ModuleType

from bellfit.base.errors import BellfitError


class MissingExtraError(BellfitError, ImportError):
    """A feature needs a package that is not installed."""


def how_to_install(extra: str) -> str:
    return f'In your clone of bellfit, run: pip install ".[{extra}]"'


def require(extra: str, module: str) -> ModuleType:
    """Import a module, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        missing = f"This needs the package {error.name or module}, which is not installed."
        raise MissingExtraError(f"{missing} {how_to_install(extra)}") from error
