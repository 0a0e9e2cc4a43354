"""The model process: reads jobs on standard input and answers each on standard output."""

import gc
import os
import pickle
import sys
import threading
from queue import SimpleQueue

from monitor.scorers.local.worker import HEADER_BYTES, framed


def _listen(requests: SimpleQueue[bytes]) -> None:
    with os.fdopen(os.dup(0), "rb") as pipe:
        while header := pipe.read(HEADER_BYTES):
            requests.put(pipe.read(int.from_bytes(header)))
    # The pipe closes however the parent ends, SIGKILL included.
    os._exit(0)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not corrupt a reply
    sys.stdout = sys.stderr
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()

    # Imports and vocabularies make millions of objects and no garbage. Collecting meanwhile adds half to the start.
    gc.set_threshold(500_000)
    # Imported only now: it takes seconds, and the parent may die meanwhile.
    from monitor.scorers.local.child.runner import JobRunner

    runner = JobRunner()
    while True:
        replies.write(framed(runner.do(pickle.loads(requests.get()))))
        replies.flush()


if __name__ == "__main__":
    main()
