"""Making Ctrl-C and SIGTERM stop a command at once, whatever it is doing."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bellfit.base.scratch import remove_scratch

GRACE_SECONDS = 0.5  # for the command to clean up by itself
_SHOW_CURSOR = b"\x1b[?25h\n"  # The progress bar hides it.
_TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_sparing = threading.Event()


def spare_first_interrupt() -> None:
    """Leave one Ctrl-C to a command that then saves its work. The next ends the process."""
    _sparing.set()


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """End the process soon after a signal to stop, with no traceback and no temporary file.

    Python acts on a signal only between its own instructions, so a long call into compiled code delays it, and a
    compiler's callback may swallow it. The signal writes to a socket, which wakes a thread that ends the process.
    """
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    earlier = signal.set_wakeup_fd(bell.fileno())
    handled = [number for number in _TERMINATING if signal.getsignal(number) == signal.SIG_DFL]  # nohup ignores one.
    for number in handled:
        signal.signal(number, signal.default_int_handler)
    watcher = threading.Thread(target=_watch, args=(listener, {signal.SIGINT, *handled}), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        signal.set_wakeup_fd(earlier)
        bell.close()
        # After a signal this never returns, and so hides whatever error an interrupted library made of it.
        watcher.join()


def _watch(listener: socket.socket, stopping: set[int]) -> None:
    with listener:
        while signals := listener.recv(64):
            if _sparing.is_set() and signals == bytes([signal.SIGINT]):
                _sparing.clear()
            elif received := stopping.intersection(signals):
                sys.unraisablehook = lambda _: None
                time.sleep(GRACE_SECONDS)
                remove_scratch()
                if os.isatty(2):
                    os.write(2, _SHOW_CURSOR)
                os._exit(128 + min(received))  # as a shell reports a signal
