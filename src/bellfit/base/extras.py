"""Importing what an optional extra installs."""

import importlib
from types import ModuleType

from bellfit.base.errors import BellfitError


class MissingExtraError(BellfitError, ImportError):
    """A feature needs a package that is not installed."""


def require(extra: str, module: str) -> ModuleType:
    """Import a module, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the package {error.name or module}, which is not installed. "
            f'In your clone of bellfit, run: pip install ".[{extra}]"'
        ) from error
