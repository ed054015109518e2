"""Runs tf-refit and kills it at a chosen write: `killer.py ORDERS_JSON ARGUMENTS...`.

A site is a line of tf-refit that changes a file or starts a program. Without a "site" in the orders,
it counts how often each is reached, so that a test can choose among them.
"""

import atexit
import json
import os
import sys
import threading
from collections import Counter
from pathlib import Path

from tfrefit.tasks import main

CHANGES = ("os.rename", "os.mkdir", "os.link", "os.symlink", "os.remove", "os.utime", "subprocess.Popen")
orders = json.loads(sys.argv.pop(1))
reached = Counter()


def site_of(event):
    frame, ours = sys._getframe(2), []
    while frame:
        if "/tfrefit/" in frame.f_code.co_filename:
            ours.append(f"{frame.f_code.co_filename.rpartition('/tfrefit/')[2]}:{frame.f_lineno}")
        frame = frame.f_back
    callers = [place for place in ours if not place.startswith("core/")]
    return f"{callers[0]} {ours[0]} {event}" if any(orders["within"] in place for place in callers) else None


def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and ".pyc" not in str(arguments[0])
    if (writes or event in CHANGES) and (site := site_of(event)):
        reached[site] += 1
        if site == orders.get("site") and reached[site] == orders["occurrence"]:
            if not orders["delay"]:
                os.kill(os.getpid(), orders["signal"])
                return
            # A little later is in the middle of the write, or of the program's run.
            timer = threading.Timer(orders["delay"], os.kill, (os.getpid(), orders["signal"]))
            timer.daemon = True
            timer.start()


if "census" in orders:
    atexit.register(lambda: Path(orders["census"]).write_text(json.dumps(reached)))
sys.addaudithook(watch)
main()
