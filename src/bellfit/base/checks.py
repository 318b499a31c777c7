"""Checks of the settings that users pass."""

import math
from numbers import Integral, Real

from bellfit.base.errors import InputError, LimitError


def check_count(name: str, value: object, *, least: int = 1, most: float = math.inf) -> int:
    """Return the value, or raise unless it is a whole number within the limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")
    if int(value) > most:
        raise LimitError(f"{name} is {int(value):,}, above the limit of {most:,}. Give a smaller number.")
    return int(value)


def check_number(name: str, value: object, *, least: float = -math.inf, most: float = math.inf) -> None:
    """Raise unless the value is a finite number within the limits."""
    if not isinstance(value, Real) or not math.isfinite(value) or not least <= float(value) <= most:
        limits = f" from {least:g} to {most:g}" if most < math.inf else f" of at least {least:g}"
        raise InputError(f"{name} is {value!r}. Give a finite number{limits if least > -math.inf else ''}.")


def check_positive(name: str, value: object) -> float:
    """Return the value, or raise unless it is above 0 and its square is far from overflow and underflow."""
    if not isinstance(value, Real) or not 1e-100 < float(value) < 1e100:
        raise InputError(f"{name} is {value!r}. Give a finite number above 0.")
    return float(value)
