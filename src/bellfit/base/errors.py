"""The errors that a user can cause. Each message names the cause, the place and the mend."""


class BellfitError(Exception):
    """The root of every error that a user can cause."""


class InputError(BellfitError, ValueError):
    """A file, a table or a setting is not what it must be."""


class LimitError(InputError):
    """The input is past a stated limit."""


class ConvergenceError(BellfitError):
    """An iteration diverged, or did not reach its tolerance."""


class AccuracyWarning(UserWarning):
    """A plain fit returned numbers that are short of its fixed point, or that the log does not pin down."""
