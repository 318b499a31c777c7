"""When `explore` must stop: after so many seconds, or at Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LEARNING_SHARE = 0.9  # of the seconds. The rest tests the policy.
_TEST_SECONDS = 1.0  # after Ctrl-C


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._seconds = math.inf if seconds is None else seconds
        self._started = time.monotonic()
        self._end = self._started + _LEARNING_SHARE * self._seconds
        self.is_interrupted = False

    def has_passed(self) -> bool:
        return time.monotonic() >= self._end

    def begin_test(self) -> None:
        """The test gets its share of the time, even if learning overran."""
        share = (1 - _LEARNING_SHARE) * self._seconds
        self._end = time.monotonic() + (min(share, _TEST_SECONDS) if self.is_interrupted else share)

    def interrupt(self) -> None:
        if self.is_interrupted:
            raise KeyboardInterrupt
        self.is_interrupted = True
        self._end = -math.inf

    @contextmanager
    def ending_at_ctrl_c(self) -> Iterator[None]:
        """Let a first Ctrl-C end the stage between two steps, where the learner is whole. A second one raises."""
        is_ours = threading.current_thread() is threading.main_thread()
        if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, lambda *_: self.interrupt())
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
