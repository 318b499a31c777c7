"""Making Ctrl-C stop a command at once, whatever it is doing."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STATUS = 130
GRACE_SECONDS = 0.5  # for the command to clean up by itself
_SHOW_CURSOR = b"\x1b[?25h\n"  # The progress bar hides it.


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """End the process soon after Ctrl-C, with no traceback.

    Python acts on a signal only between its own instructions, so a long call into compiled code delays it, and a
    compiler's callback may swallow it. The signal writes to a socket, which wakes a thread that ends the process.
    """
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    earlier = signal.set_wakeup_fd(bell.fileno())
    (watcher := threading.Thread(target=_watch, args=(listener,), daemon=True)).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        bell.close()
        # After Ctrl-C this never returns, and so hides whatever error an interrupted library made of it.
        watcher.join()


def _watch(listener: socket.socket) -> None:
    with listener:
        while signals := listener.recv(64):
            if signal.SIGINT in signals:
                sys.unraisablehook = lambda _: None
                time.sleep(GRACE_SECONDS)
                if os.isatty(2):
                    os.write(2, _SHOW_CURSOR)
                os._exit(STATUS)
