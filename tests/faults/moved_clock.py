"""`rag-monitor`, with a wall clock that jumps to each timestamp written to the file `clock`."""

import threading
import time
from pathlib import Path

import time_machine

from monitor.cli.main import main


def follow(traveller, last):
    while True:
        if (wanted := float(Path("clock").read_text())) != last:
            traveller.move_to(last := wanted)
        time.sleep(0.05)


if __name__ == "__main__":
    start = float(Path("clock").read_text())
    with time_machine.travel(start) as traveller:
        threading.Thread(target=follow, args=(traveller, start), daemon=True).start()
        main()
