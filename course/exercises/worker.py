"""The child process's main loop: read a call from stdin, make it, and write the result."""

import faulthandler
import os
import pickle
import signal
import sys

GRACE_SECONDS = 10


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)  # a `print` in an answer must not end up among the replies
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Jupyter's stop button signals us all
    while requests.peek():
        seconds, call = pickle.load(requests)
        # The parent enforces the time limit. This watchdog, which needs no GIL, ends an endless
        # kernel whose parent is gone.
        faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=sys.stderr)
        function, arguments = pickle.loads(call)
        pickle.dump(function(*arguments), replies)
        replies.flush()
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    serve()
