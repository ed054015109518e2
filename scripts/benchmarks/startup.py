"""How long the command takes to start."""

import sys
from pathlib import Path

from benchmarks.timing import TF_REFIT, Row, cost_of, median_of


def measure(scratch: Path) -> list[Row]:
    ours = median_of(15, lambda: cost_of([TF_REFIT, "--list"]))
    peer = median_of(15, lambda: cost_of([sys.executable, "-c", "import invoke"]))
    met = ours.seconds <= 2 * peer.seconds
    return [Row("`tf-refit --list`", ours, '`python -c "import invoke"`', peer, "at most 2 times", met)]
