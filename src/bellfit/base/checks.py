"""Checks of the settings that users pass."""

import math
from numbers import Integral, Real

from bellfit.base.errors import InputError, LimitError


def check_count(name: str, value: object, *, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return the value, or raise unless it is a whole number within the limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {minimum}.")
    if int(value) > maximum:
        raise LimitError(f"{name} is {int(value):,}, above the limit of {maximum:,}. Give a smaller number.")
    return int(value)


def check_number(name: str, value: object, *, minimum: float = -math.inf, maximum: float = math.inf) -> None:
    """Raise unless the value is a finite number within the limits."""
    if not isinstance(value, Real) or not math.isfinite(value) or not minimum <= float(value) <= maximum:
        limits = f" from {minimum:g} to {maximum:g}" if maximum < math.inf else f" of at least {minimum:g}"
        raise InputError(f"{name} is {value!r}. Give a finite number{limits if minimum > -math.inf else ''}.")


def check_positive(name: str, value: object) -> float:
    """Return the value, or raise unless it is above 0 and its square is far from overflow and underflow."""
    if not isinstance(value, Real) or not 1e-100 < float(value) < 1e100:
        raise InputError(f"{name} is {value!r}. Give a finite number above 0.")
    return float(value)
